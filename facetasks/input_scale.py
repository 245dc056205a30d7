"""The mean and deviation by which a backbone expects its images to be normalised."""

from typing import NamedTuple


class InputScale(NamedTuple):
    """The mean and standard deviation of each RGB channel, for pixels from 0 to 1."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


IMAGENET = InputScale((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def input_scale_of(weights: str) -> InputScale:
    """`weights` is a timm name, with or without its tag. One that timm does not know is refused elsewhere."""
    if weights == "resnet18.tv_in1k":  # the default, for which a driver need not load torch
        return IMAGENET
    from timm.models import get_pretrained_cfg

    try:
        config = get_pretrained_cfg(weights, allow_unregistered=False)
    except RuntimeError:
        return IMAGENET
    return InputScale(tuple(config.mean), tuple(config.std)) if config else IMAGENET
