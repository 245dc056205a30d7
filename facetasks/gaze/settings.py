"""The gaze task's settings."""

from typing import Literal, Self

from pydantic import Field, model_validator

from facetasks.config import DEFAULT_BACKBONE, AugmentSettings, ModelSettings, Recipe, Share

DEFAULT_WINDOW = 2


class GazeModel(ModelSettings):
    name: Literal["res-swin-ge", "swint-ge", "resnet18-pure"] = "res-swin-ge"
    image_size: int = Field(224, ge=16, le=1024)
    window_size: int = Field(DEFAULT_WINDOW, ge=1, le=64)

    @property
    def trunk_stride(self) -> int:
        return 32 if self.size == "full" else 8

    @property
    def swin_map(self) -> int:
        """The side of the first Swin stage's map."""
        return self.image_size // (4 if self.name == "swint-ge" else self.trunk_stride)

    @model_validator(mode="after")
    def _whole_maps(self) -> Self:
        if self.image_size % self.trunk_stride:
            raise ValueError(f"model.image_size={self.image_size} must be a multiple of {self.trunk_stride}")
        return self


class GazeAugment(AugmentSettings):
    colour: Share = 0.2


class GazeRecipe(Recipe):
    model: GazeModel = GazeModel()
    augment: GazeAugment = GazeAugment()

    def canonical(self) -> Self:
        # timm clamps a window to the map and then drops the shift, so larger windows are one network.
        recipe = super().canonical()
        model = recipe.model
        window = DEFAULT_WINDOW if model.name == "resnet18-pure" else min(model.window_size, model.swin_map)
        backbone = DEFAULT_BACKBONE if model.name == "swint-ge" else model.backbone
        return recipe.model_copy(
            update={"model": model.model_copy(update={"window_size": window, "backbone": backbone})}
        )
