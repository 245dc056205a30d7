"""A public dataset's published protocol, and what a user's copy lacks for it."""

from dataclasses import dataclass

from facetasks.config import SearchSettings
from facetasks.data.store import Store


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """The labels, samples and folds on which a dataset's published scores were measured."""

    name: str
    convention: str
    counts: dict[str, int]  # of "train" and "test" faces
    score_on: str = "validation"  # as `search.score_on`
    advice: str = ""  # how to get its labels and samples

    def gaps(self, store: Store) -> list[str]:
        """How the store differs from the published data."""
        found = []
        if store.manifest.convention != self.convention:
            found.append(f"these labels are {store.manifest.convention}, and the published ones {self.convention}")
        counts = {split: len(store.labels.rows_in(split)) for split in ("train", "test") if split in self.counts}
        if unlike := [
            f"{n} of the {self.counts[split]} {split}" for split, n in counts.items() if n != self.counts[split]
        ]:
            found.append(f"this copy has {' and '.join(unlike)} faces")
        return found

    def has_folds_of(self, search: SearchSettings) -> bool:
        other_folds = search.k_folds or search.fold_lists or search.folds or search.sealed
        return search.score_on == self.score_on and not other_folds
