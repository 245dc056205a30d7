"""The landmark task's settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator

from facetasks.config import (
    ADDED,
    ANY_CASE,
    FULL_STRIDE,
    AugmentSettings,
    Flag,
    ModelSettings,
    Proportion,
    Rate,
    ReadSettings,
    Recipe,
    Section,
    TrainSettings,
    as_list,
)
from facetasks.landmarks.schemes import SCHEMES

NEIGHBOURS = 10


class TcamSettings(Section):
    """`model.tcam.*`: where the TCAM blocks go, and which of their parts they have."""

    stages: list[Annotated[int, Field(ge=1, le=4)]] = [1, 2, 3, 4]
    branches: Literal["both", "local", "global", "neither"] = "both"  # local is T-DLA, global is T-SGA
    order: Literal["parallel", "local-first", "global-first"] = "parallel"
    local: Literal["combined", "convolution", "attention"] = "combined"
    # T-SGA: `standard` multi-head attention, or as in the `paper`, with one head, no scale and no output projection
    global_attention: Annotated[Literal["standard", "paper"], ADDED] = "standard"
    identity_start: bool = True

    _list = field_validator("stages", mode="before")(as_list)

    @field_validator("stages")
    @classmethod
    def _as_set(cls, stages: list[int]) -> list[int]:
        return sorted(set(stages))

    def canonical(self) -> "TcamSettings":
        if not self.stages or self.branches == "neither":
            return TcamSettings(stages=[], branches="neither")
        if self.branches == "both":
            return self
        unused = {"global_attention": "standard"} if self.branches == "local" else {"local": "combined"}
        return self.model_copy(update={"order": "parallel"} | unused)


class LandmarkModel(ModelSettings):
    """`model.*` for PIPNet and the integral network."""

    name: Literal["pipnet", "integral"] = "pipnet"
    image_size: int = Field(256, ge=2 * FULL_STRIDE, le=1024, multiple_of=FULL_STRIDE)
    neighbours: int = Field(NEIGHBOURS, ge=1, le=28)
    tcam: TcamSettings = TcamSettings()


class LandmarkTrain(TrainSettings):
    """`train.*`, with the defaults for landmarks and PIPNet's offset loss."""

    epochs: int = Field(60, ge=1)
    batch_size: int = Field(16, ge=2)
    lr: Rate = 1e-3
    weight_decay: float = Field(0, ge=0)
    offset_loss: Literal["l1", "l2"] = "l1"


class LandmarkAugment(AugmentSettings):
    """`augment.*`, with the defaults for landmarks."""

    shift: Proportion = 0.12
    turn: Annotated[float, Field(ge=0, le=180)] = 30
    zoom: Annotated[float, Field(ge=0, le=0.5)] = 0.15  # PIPNet has none, and then suffers from a detector's boxes
    occlude: Proportion = 0.5
    blur: Proportion = 0.3
    grey: Proportion = 0.2


class LandmarkRecipe(Recipe):
    """One configuration of the landmark task."""

    model: LandmarkModel = LandmarkModel()
    train: LandmarkTrain = LandmarkTrain()
    augment: LandmarkAugment = LandmarkAugment()

    def canonical(self) -> Self:
        recipe = super().canonical()
        model, train = recipe.model, recipe.train
        stages = [stage for stage in model.tcam.stages if stage < 4 or model.stride == FULL_STRIDE]
        model = model.model_copy(update={"tcam": model.tcam.model_copy(update={"stages": stages}).canonical()})
        if model.name == "integral":
            model = model.model_copy(update={"neighbours": NEIGHBOURS})
            train = train.model_copy(update={"offset_loss": "l1"})
        return recipe.model_copy(update={"model": model, "train": train})


class LandmarkRead(ReadSettings):
    """`read.*` for the landmark formats."""

    units: Annotated[
        Literal["pixels", "pixels-from-1", "fractions"] | None,
        ANY_CASE,
        Flag("Of a landmark table: pixels, pixels-from-1 or fractions.", "NAME"),
    ] = None
    scheme: Annotated[str | None, Flag(f"Of landmarks: {', '.join(SCHEMES)}, or a YAML file.", "NAME|FILE")] = None

    def files(self) -> dict[str, str]:
        if self.scheme and self.scheme.lower() not in SCHEMES:
            return super().files() | {"scheme": self.scheme}
        return super().files()
