"""Published NMEs in percent, and when ours may stand beside them."""

from collections.abc import Iterator

from facetasks.data.benchmark import Benchmark
from facetasks.data.dataset import Dataset
from facetasks.data.store import Manifest
from facetasks.exhibits import Evidence, Exhibit, Note, Predictions, Table, Value
from facetasks.landmarks.metrics import normalised_errors
from facetasks.landmarks.schemes import scheme_of

NAMES = {"wflw": "WFLW", "300w": "300W", "cofw": "COFW"}  # by format
PIPNET, TCAM = "PIPNet-18 (published)", "TCAM (published)"
AS_PIPNET = "taken to be measured as PIPNet's, which it builds on"
# Each row has the model, its inter-ocular NME in the photo and in the stretched crop, and a remark.
PUBLISHED: dict[str, list[list[Value]]] = {
    "WFLW": [[PIPNET, None, 4.57, "reported from 4.47 to 4.57"], [TCAM, None, 4.42, AS_PIPNET]],
    "300W": [[PIPNET, None, 3.36, None], [TCAM, None, 3.27, AS_PIPNET]],
    "COFW": [
        [PIPNET, None, 3.31, None],
        [TCAM, None, 4.75, f"called inter-ocular in the paper, but it fits inter-pupil; {AS_PIPNET}"],
    ],
}


def benchmark_of(data: Dataset | Manifest) -> Benchmark | None:
    if data.format not in NAMES or "train" not in data.official:
        return None
    return Benchmark(name=NAMES[data.format], convention=data.convention, counts=data.official, score_on="test")


def published(evidence: Evidence) -> Iterator[Exhibit]:
    known = _matching_benchmark(evidence)
    if isinstance(known, str):
        yield Note(f"No published figure is shown: {known}.")
        return
    ours: list[list[Value]] = [
        [model.name, model.mean(model.error), _nme_in_the_crop(evidence, model), "ours"]
        for model in evidence.comparable
    ]
    yield Table(
        name="published",
        title=f"Beside the published inter-ocular NMEs on {known.name}'s test faces",
        note="Compare within a column. PIPNet measures after stretching each box to a square, which reads lower on a "
        "tall box. The published networks are ResNet-18 at 256 px, each with its own paper's recipe.",
        columns=["model", "in the photo", "in the stretched crop", "remark"],
        rows=ours + PUBLISHED[known.name],
    )


def _nme_in_the_crop(evidence: Evidence, model: Predictions) -> float:
    boxes = evidence.store().labels.box[model.row]
    extent = (boxes[:, 2:] - boxes[:, :2])[:, None]
    ends = scheme_of(evidence.data.convention, evidence.data.scheme).outer_eye_corners
    return model.mean(normalised_errors(model.predicted / extent, model.truth / extent, ends))


def _matching_benchmark(evidence: Evidence) -> Benchmark | str:
    """Or else why there is none."""
    if (known := benchmark_of(evidence.data)) is None:
        return "the data is not WFLW, COFW or 300W in its own layout"
    if any(model.settings["search.score_on"] != "test" for model in evidence.models):
        return "these scores are on a part of the training faces, and the papers' on the test faces"
    return "; ".join(known.gaps(evidence.store())) or known
