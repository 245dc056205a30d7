"""Made-up predictions, and reading exhibits."""

import numpy as np

from facetasks.data.store import Manifest
from facetasks.exhibits import Evidence, Predictions, Table

AWKWARD = ["<b>x</b>", "=1+1", r"$\bad{$ & a|b_"]
# It means something to HTML, a script, JSON, a spreadsheet, LaTeX, XML and Vega's expressions.
HOSTILE = "=</script><img src=x> \"'] \\input{x} 50% & é张\x01 <!--"
SMALL = ["model.image_size=32", "train.epochs=2", "train.batch_size=32"]


def predictions(truth, predicted, error, people, settings=None, **columns):
    """With one fit for each person."""
    people, rows = np.array(people), np.arange(len(truth))
    usual = {"fit": people, "fold": people, "group": people, "row": rows, "sample": rows.astype(str)}
    usual |= {"subset": np.full(len(rows), ""), "baseline": np.full(len(rows), 9.0)}
    return Predictions(
        name="ours",
        settings=settings or {},
        complete=True,
        truth=truth,
        predicted=predicted,
        error=error,
        **usual | columns,
    )


def evidence(model, store=None, **data):
    usual = dict.fromkeys(["task", "format", "convention", "crop_rule", "size", "side", "label_shape", "fingerprint"])
    return Evidence(data=Manifest(**usual | data), models=[model], store=lambda: store)


def tables(exhibits):
    """By name; each row as a mapping from its columns."""
    found = (exhibit for exhibit in exhibits if isinstance(exhibit, Table))
    return {table.name: [dict(zip(table.columns, row, strict=True)) for row in table.rows] for table in found}
