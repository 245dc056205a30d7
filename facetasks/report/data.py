"""What `prepare` and `evaluate` print."""

from collections.abc import Iterator
from typing import Any

from facetasks.data.store import Store
from facetasks.report.answer import SYNTHETIC
from facetasks.report.names import count


def describe_store(store: Store, place: str) -> Iterator[str]:
    manifest, labels = store.manifest, store.labels
    yield f"{place}: {manifest.task} data from {manifest.format}, fingerprint {manifest.fingerprint}"
    for split in ("train", "test"):
        if len(rows := labels.rows_in(split)):
            groups = count(len(set(labels.group[rows])), "person" if manifest.task == "gaze" else "photo")
            yield f"  {split}: {count(len(rows), 'face')} of {groups.replace('persons', 'people')}"
    yield f"  labels: {manifest.convention}"
    yield f"  crop: {manifest.crop_rule}; {manifest.size} px"


def describe_evaluation(result: dict[str, Any]) -> Iterator[str]:
    faces = (
        f"{result['samples']} test faces"
        if result["split"] == "test"
        else f"all {result['samples']} faces (there is no test split)"
    )
    yield f"{result['metric']} {result['score']:.3f} {result['unit']} on {faces}; baseline {result['baseline']:.3f}"
    yield from (f"  {name}: {value:.3f}" for name, value in result["metrics"].items())
    yield from (f"  {result['metric']} on {name}: {value:.3f}" for name, value in result["subsets"].items())


def evaluation_warnings(result: dict[str, Any]) -> Iterator[str]:
    if result["trained_on"]:
        yield f"Not a test score: the model trained on {result['trained_on']} of these {result['samples']} faces."
    if result["ignores_image"]:
        yield "The model ignores the image: its answers score as well on the wrong faces."
    if result["synthetic"]:
        yield SYNTHETIC
