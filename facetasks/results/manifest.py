"""A sweep's manifest: its question, the configurations proposed so far, and which of the storage's fits are its own."""

from collections.abc import Mapping

from facetasks.results.records import SCORED, Cell, Record
from facetasks.results.snapshot import Question, Snapshot


class SweepManifest(Question):
    """With the records, it is the whole truth about a sweep. Scores are in the records alone."""

    fits: dict[str, tuple[int, int]]  # the row and column of each key
    unscored: list[Cell] = []  # as this sweep saw them end: another may yet finish a fit that was stopped or failed
    kept_weights: list[str] = []
    report_weights: list[str] = []  # the few that stay when the sweep has become an earlier version

    @classmethod
    def of(cls, snapshot: Snapshot) -> "SweepManifest":
        placed, (kept, for_report) = snapshot.placed(), _weights_to_keep(snapshot)
        return cls.model_construct(
            **snapshot.question(),
            fits={cell.key: place for place, cell in placed},
            unscored=[cell for _, cell in placed if cell.status in ("stopped", "failed")],
            kept_weights=kept,
            report_weights=for_report,
        )

    @property
    def fit_keys(self) -> set[str]:
        return self.fits.keys() | ({self.sealed.key} if self.sealed else set())

    def snapshot(self, records: Mapping[str, Record]) -> Snapshot:
        """A sweep that has lost a record is `interrupted`: its answer may have rested on that fit."""
        unscored = {cell.key: cell for cell in self.unscored}

        def cell(key: str, row: int) -> Cell | None:
            own, record, configuration = unscored.get(key), records.get(key), self.rows[row]
            if record is None or (own and own.status != record.status):
                return own
            return record.replace(config=configuration.id, params=configuration.params, settings=configuration.settings)

        found = [(fit, column) for key, (row, column) in self.fits.items() if (fit := cell(key, row))]
        snapshot = Snapshot(
            **self.question(),
            cells=[fit for fit, column in found if column < len(self.columns)],
            screening=[fit for fit, column in found if column >= len(self.columns)],
            sealed_looks=len(self.looks),
        )
        return snapshot.as_interrupted() if self.phase == "running" or len(found) < len(self.fits) else snapshot


def _weights_to_keep(snapshot: Snapshot) -> tuple[list[str], list[str]]:
    """The fits of the leading configurations, and of any that may yet lead. Then one fit of each leader."""
    table = snapshot.table()
    leaders = table.ranking()[: snapshot.settings["search.keep_weights"]]
    is_beaten = table.complete | (snapshot.phase == "finished")
    is_beaten[leaders] = False
    beaten = {row.id for row, lost in zip(snapshot.rows, is_beaten, strict=True) if lost}
    beaten -= {cell.config for cell in snapshot.fits if cell.status == "failed"}  # a rerun tries those again
    if snapshot.settings["search.folds"]:  # a pilot's ranking is not the sweep's
        beaten = set()
    cells = [*snapshot.cells, *filter(None, [snapshot.sealed])]
    kept = [cell for cell in cells if cell.config not in beaten and cell.status in (*SCORED, "running")]
    first_column = min(snapshot.columns, key=lambda column: column[::-1])
    leading = {snapshot.rows[row].id for row in leaders}
    for_report = [cell for cell in kept if cell.config in leading and (cell.fold, cell.seed) == first_column]
    return [cell.key for cell in kept], [cell.key for cell in for_report]
