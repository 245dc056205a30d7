"""What `prepare` and `evaluate` print."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from statistics import fmean
from typing import Any

from facetasks.data.dataset import natural_order
from facetasks.data.ingest.text import read_lines
from facetasks.data.store import CONTACT_SHEET, SKIPPED, Store
from facetasks.report.answer import SYNTHETIC
from facetasks.report.names import count
from facetasks.task import Task

MAX_PEOPLE_LISTED, MAX_BAD_ROWS_LISTED = 20, 5
COUNTED = {"train": "training faces", "test": "test faces", "people": "people"}


def describe_store(store: Store, task: Task, place: str) -> Iterator[str]:
    manifest, labels = store.manifest, store.labels
    yield f"{place}: {manifest.task} data from {manifest.format}, fingerprint {manifest.fingerprint}"
    sizes = Counter(labels.group.tolist())
    subsets = {name: len(rows) for name, rows in labels[labels.rows_in("test")].subsets().items()}
    counts = {"people": len(sizes)} | subsets
    for split in ("train", "test"):
        if len(rows := labels.rows_in(split)):
            counts[split] = len(rows)
            groups = count(len(set(labels.group[rows].tolist())), manifest.grouped_by).replace("persons", "people")
            yield f"  {split}: {count(len(rows), 'face')} of {groups}"
    if subsets:
        yield f"  test subsets: {', '.join(f'{name} {size}' for name, size in subsets.items())}"
    if manifest.grouped_by == "person" and len(sizes) <= MAX_PEOPLE_LISTED:
        yield f"  people: {', '.join(f'{name} {sizes[name]}' for name in sorted(sizes, key=natural_order))}"
    for name, values in task.ranges(labels).items():
        yield f"  {name}: {values.min():.1f} to {values.max():.1f}, mean {values.mean():.1f}"
    yield f"  labels: {manifest.convention}"
    yield f"  crop: {manifest.crop_rule}; {manifest.size} px"
    if manifest.official:
        differences = [
            f"{counts.get(name, 0)} of {official} {COUNTED.get(name, f'in {name}')}"
            for name, official in manifest.official.items()
            if counts.get(name, 0) != official
        ]
        yield f"  against the official counts: {'; '.join(differences) or 'the same'}"
    yield from (f"  {remark}" for remark in manifest.remarks())
    if (store.path / SKIPPED).exists():
        yield "  the first bad rows:"
        yield from (f"    {line}" for _, line in islice(read_lines(store.path / SKIPPED), MAX_BAD_ROWS_LISTED))
    yield f"Check the labels on {place.rstrip('/')}/{CONTACT_SHEET}"


def describe_evaluation(result: dict[str, Any]) -> Iterator[str]:
    faces = (
        f"{result['samples']} test faces"
        if result["split"] == "test"
        else f"{'' if 'fits' in result else 'all '}{result['samples']} faces (there is no test split)"
    )
    yield f"{result['metric']} {result['score']:.3f} {result['unit']} on {faces}; baseline {result['baseline']:.3f}"
    yield "  Lower is better. The baseline gives one answer for every image."
    if "fits" in result:
        yield f"  By {count(result['fits'], 'fit')} of the sweep's winner, each on faces that it has not seen."
    yield from (f"  {name}: {value:.3f}" for name, value in result["metrics"].items())
    yield from (f"  {result['metric']} on {name}: {value:.3f}" for name, value in result["subsets"].items())
    if people := result.get("people"):  # a card of a release before 0.6.0 has none
        yield f"  mean over {count(len(people), 'person')}: {fmean(people.values()):.3f}"
        yield from (f"    {name}: {value:.3f}" for name, value in people.items())


def evaluation_warnings(result: dict[str, Any]) -> Iterator[str]:
    if result["trained_on"]:
        yield f"Not a test score: the model trained on {result['trained_on']} of these {result['samples']} faces."
    if result["same_names"]:
        yield "The model trained on other images, but of people with these names. Are they the same?"
    if result["ignores_image"]:
        yield "The model ignores the image: its answers score as well on the wrong faces."
    if result["synthetic"]:
        yield SYNTHETIC
