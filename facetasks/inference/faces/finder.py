"""The faces of a lab's own recordings, for `prepare`."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from facetasks.catalog import runs_own_code
from facetasks.data.dataset import Sample, Sighting
from facetasks.inference.faces.detectors import open_detector
from facetasks.inference.faces.progress import counting
from facetasks.inference.faces.refining import PASSES_A_FACE, Refiner, require_face_rule
from facetasks.inference.faces.scenes import Clip, Scenes, Search, batches
from facetasks.inference.photos import Photo
from facetasks.inference.runner import running
from facetasks.storage.location import Location
from facetasks.training.saved_model import SavedModel

log = logging.getLogger(__name__)


class LandmarkFinder:
    """A `FaceFinder` that works as `predict` does."""

    def __init__(self, model: SavedModel, place: str, detector: str | Path | None) -> None:
        self.model, self.rule, self.detector = model, require_face_rule(model), open_detector(detector)
        self.notes: list[str] = []
        self.scheme = model.data.convention
        weights = model.card["weights_sha256"]
        place = place if place.startswith("models:/") else Location.parse(place).url
        self.identity = {"landmarks": place, "landmarks_sha256": weights, "detector": self.detector.name}

    def find(self, samples: Sequence[Sample]) -> list[Sighting | str]:
        frames = defaultdict(set)
        for sample in samples:
            frames[sample.image].add(sample.frame)
        photos = [Photo(path, frames={n for n in numbers if isinstance(n, int)}) for path, numbers in frames.items()]
        troubles: dict[Path, str] = {}
        scenes = Scenes(Search(detector=lambda: self.detector), None, troubles.__setitem__)
        seen: dict[tuple[Path, object], Sighting] = {}
        log.info("Finding the faces in %d images.", len(samples))
        with (
            running(self.model, PASSES_A_FACE * len(samples)) as runner,
            counting("Finding faces", len(samples)) as add,
        ):
            look = partial(_sightings, refiner := Refiner(runner, self.rule, self.model.data.size))
            scenes.drop_false_faces = None if runs_own_code(self.model.recipe) else refiner.drop_false_faces
            for found in runner.map(look, batches(scenes.clips(photos), runner.batch_size)):
                seen |= found
                add(len(found))
        self.notes = [
            f"{path}: {troubles[path]}. Check that the table numbers its frames in the order in which they are read."
            for path in sorted(troubles.keys() & {path for path, _ in seen})
        ]
        return [
            seen.get((sample.image, sample.frame)) or troubles.get(sample.image, f"it has no frame {sample.frame}")
            for sample in samples
        ]


def _sightings(refiner: Refiner, scenes: Clip) -> dict[tuple[Path, object], Sighting]:
    refiner.refine(scenes)
    return {(scene.path, scene.frame): Sighting(scene.picture.size, scene.points) for scene in scenes}
