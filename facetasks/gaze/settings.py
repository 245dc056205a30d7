"""The gaze task's settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from facetasks.config import (
    ADDED,
    ANY_CASE,
    DEFAULT_BACKBONE,
    FULL_STRIDE,
    AugmentSettings,
    Flag,
    ModelSettings,
    Proportion,
    ReadSettings,
    Recipe,
    TrainSettings,
)

DEFAULT_WINDOW = 2
DEFAULT_DROP_PATH = 0.1  # the paper has DropPath and gives no rate; this is timm's for Swin-T
# The first stage's width, then each stage's depth and heads.
SWIN = {"full": (96, (2, 2, 6, 2), (3, 6, 12, 24)), "debug": (16, (2, 1), (1, 2))}


def padding_order_matters(side: int, window: int) -> bool:
    """Whether a shifted block gives another result when it pads its map before the shift than after.

    Padding of half a window fills one of the mask's regions either way.
    """
    return side > window and -side % window not in (0, window / 2)


class GazeModel(ModelSettings):
    """`model.*` for Res-Swin-GE, SwinT-GE, and a `plain` backbone, which the paper calls ResNet18-Pure."""

    name: Literal["res-swin-ge", "swint-ge", "plain", "resnet18-pure"] = "res-swin-ge"
    image_size: int = Field(224, ge=16, le=1024)
    window_size: int = Field(DEFAULT_WINDOW, ge=1, le=64)
    drop_path: Annotated[float, Field(ge=0, lt=1), ADDED] = DEFAULT_DROP_PATH  # in the last Swin block

    @property
    def is_plain(self) -> bool:
        return self.name in ("plain", "resnet18-pure")

    @property
    def trunk_stride(self) -> int:
        return self.stride if self.size == "full" else 8

    @property
    def swin_map(self) -> int:
        """The side of the first Swin stage's map."""
        return self.image_size // (4 if self.name == "swint-ge" else self.trunk_stride)

    @model_validator(mode="after")
    def _whole_maps(self) -> Self:
        if self.image_size % self.trunk_stride and not self.is_plain:
            raise ValueError(f"model.image_size={self.image_size} must be a multiple of {self.trunk_stride}")
        return self


class GazeTrain(TrainSettings):
    """`train.*`, with the loss on pitch and yaw."""

    loss: Annotated[Literal["l1", "l2", "angular", "bins"], ANY_CASE, ADDED] = "l1"


class GazeAugment(AugmentSettings):
    """`augment.*`, with the defaults for gaze."""

    colour: Proportion = 0.2


class GazeRecipe(Recipe):
    """One configuration of the gaze task."""

    model: GazeModel = GazeModel()
    train: GazeTrain = GazeTrain()
    augment: GazeAugment = GazeAugment()

    def canonical(self) -> Self:
        # timm clamps a window to the map and then drops the shift, so larger windows are one network.
        recipe = super().canonical()
        model = recipe.model
        window = DEFAULT_WINDOW if model.is_plain else min(model.window_size, model.swin_map)
        backbone = DEFAULT_BACKBONE if model.name == "swint-ge" else model.backbone
        drop_path = DEFAULT_DROP_PATH if model.is_plain else model.drop_path
        stride = FULL_STRIDE if model.name == "swint-ge" or model.size == "debug" else model.stride
        used = {"window_size": window, "backbone": backbone, "drop_path": drop_path, "stride": stride}
        used |= {"frozen_stages": 0} if model.name == "swint-ge" else {}
        return recipe.model_copy(update={"model": model.model_copy(update=used)})

    @classmethod
    def earlier_values(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        had_none = settings.get("model.name") == "res-swin-ge" and not settings.get("model.network")
        return super().earlier_values(settings) | ({"model.drop_path": 0.0} if had_none else {})

    def aliases(self) -> dict[str, Any]:
        return {"model.name": "resnet18-pure"} if self.model.is_plain else {}

    def corrections(self) -> list[str]:
        model = self.model
        if model.network or model.is_plain:
            return []
        shifted = (-(-model.swin_map // 2**stage) for stage, depth in enumerate(SWIN[model.size][1]) if depth > 1)
        return ["shifted windows"] if any(padding_order_matters(side, model.window_size) for side in shifted) else []


class GazeRead(ReadSettings):
    """`read.*` for the gaze formats."""

    convention: Annotated[
        Literal["rotation-only", "rotation-and-scaling"] | None,
        ANY_CASE,
        Flag("Of gaze labels: rotation-only or rotation-and-scaling.", "NAME"),
    ] = None
    units: Annotated[
        Literal["radians", "degrees"] | None, ANY_CASE, Flag("Of a gaze table: degrees or radians.", "NAME")
    ] = None
    sample_lists: Annotated[
        str | None, Flag("For raw MPIIFaceGaze: MPIIGaze's lists of 3,000 rows a person.", "FOLDER")
    ] = None
    undistort: Annotated[bool, Flag("For raw MPIIFaceGaze: remove the lens's distortion.")] = False
    camera: Annotated[str | None, Flag("For own recordings: the camera's calibration.", "FILE"), ADDED] = None
    screen: Annotated[str | None, Flag("For own recordings: where the screen lies.", "FILE"), ADDED] = None

    def files(self) -> dict[str, str]:
        named = {"sample_lists": self.sample_lists, "camera": self.camera, "screen": self.screen}
        return super().files() | {name: path for name, path in named.items() if path}
