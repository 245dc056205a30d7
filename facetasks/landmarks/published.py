"""Published NMEs in percent, and when ours may stand beside them."""

from collections.abc import Iterator

import numpy as np

from facetasks.exhibits import Evidence, Exhibit, Note, Table, Value

PIPNET, TCAM = "PIPNet-18 (published)", "TCAM (published)"
# By format: the dataset, and rows of the model, its inter-ocular NME and a remark.
PUBLISHED: dict[str, tuple[str, list[list[Value]]]] = {
    "wflw": ("WFLW", [[PIPNET, 4.57, "reported from 4.47 to 4.57"], [TCAM, 4.42, None]]),
    "300w": ("300W", [[PIPNET, 3.36, None], [TCAM, 3.27, None]]),
    "cofw": (
        "COFW",
        [[PIPNET, 3.31, None], [TCAM, 4.75, "called inter-ocular in the paper, but it fits inter-pupil"]],
    ),
}


def published(evidence: Evidence) -> Iterator[Exhibit]:
    if mismatch := _mismatch(evidence):
        yield Note(f"No published figure is shown: {mismatch}.")
        return
    dataset, rows = PUBLISHED[evidence.data.format]
    ours: list[list[Value]] = [[model.name, model.mean(model.error), "ours"] for model in evidence.comparable]
    yield Table(
        name="published",
        title=f"Beside the published NMEs on {dataset}'s test faces",
        note="The published networks are ResNet-18 at 256 px, each with its own paper's recipe.",
        columns=["model", "NME inter-ocular", "remark"],
        rows=ours + rows,
    )


def _mismatch(evidence: Evidence) -> str | None:
    official = evidence.data.official
    if evidence.data.format not in PUBLISHED or "train" not in official:
        return "the data is not WFLW, COFW or 300W in its own layout"
    if any(model.settings["search.score_on"] != "test" for model in evidence.models):
        return "these scores are on a part of the training faces, and the papers' on the test faces"
    counts = {"train": len(evidence.store().labels.rows_in("train")), "test": len(np.unique(evidence.models[0].row))}
    for split, found in counts.items():
        if found != official[split]:
            return f"this copy has {found} of the {official[split]} {split} faces"
    return None
