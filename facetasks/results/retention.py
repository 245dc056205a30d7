"""Which fits keep their weights: those of the leading configurations, and of any that may yet lead."""

from facetasks.results.folder import SweepFolder
from facetasks.results.records import SCORED
from facetasks.results.snapshot import Snapshot


class Retention:
    def __init__(self, folder: SweepFolder, leaders: int) -> None:
        self.folder, self.leaders = folder, leaders

    def kept(self, snapshot: Snapshot) -> set[str]:
        """The keys of the leaders' fits that have their weights."""
        leading = {snapshot.rows[row].id for row in snapshot.table().ranking()[: self.leaders]}
        cells = [cell for cell in [*snapshot.cells, snapshot.sealed] if cell and cell.config in leading]
        return {cell.key for cell in cells} & set((self.folder.root / "weights").names())

    def prune(self, snapshot: Snapshot) -> None:
        if snapshot.phase in ("finished", "out of budget"):  # a worker may have died before it removed one
            for key in self.folder.checkpointed() & {cell.key for cell in snapshot.cells if cell.status != "failed"}:
                self.folder.checkpoint(key).remove()
        if snapshot.settings["search.folds"]:  # a pilot's ranking is not the sweep's
            return
        table = snapshot.table()
        decided = table.complete | (snapshot.phase == "finished")
        decided[table.ranking()[: self.leaders]] = False
        beaten = {row.id for row, is_decided in zip(snapshot.rows, decided, strict=True) if is_decided}
        beaten -= {cell.config for cell in snapshot.cells if cell.status == "failed"}  # a rerun tries those again
        keys = {cell.key for cell in snapshot.cells if cell.config in beaten and cell.status in SCORED}
        for key in keys.intersection((self.folder.root / "weights").names() if keys else ()):
            self.folder.weights(key).remove()
