"""A study against its sweeps in turn: on simulated slots, and as real commands."""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.timing import hardware, timed
from facetasks.runtime.pool import driver
from tests.commands import ROOT
from tests.simulated.slots import simulate_slots
from tests.simulated.sweep import PEOPLE, study, write_store

DRAWS = 5  # of the fits' scores and times
PARTS = ("windows", "people", "ablation")
SMALL = ["data=drawn-faces", "model.size=debug", "model.image_size=56", "train.epochs=1", "train.batch_size=32"]


def simulated(folder, slots):
    driver.ASK_AGAIN_SECONDS = 0  # a second is nothing on the simulated clock
    store, clock = write_store(folder / "store", PEOPLE, faces=4), {"fit_seconds": 600, "driver_seconds": 0.1}
    for kind in ("searches", "paper"):
        ratios, busy, whole = [], [], []
        for draw in range(DRAWS):
            spaces = [study(store, folder / f"{kind}-{draw}-{way}", kind, 1 + 3 * draw) for way in (0, 1)]
            together = simulate_slots(*spaces[0], slots=slots, **clock)
            in_turn = sum(simulate_slots(space, slots=slots, **clock).seconds for space in spaces[1])
            ratios.append(in_turn / together.seconds)
            busy.append(together.until_last_fits)
            whole.append(together.whole)
        print(
            f"{kind} on {slots} slots: {statistics.mean(ratios):.2f}x sooner ({min(ratios):.2f} to {max(ratios):.2f}); "
            f"at least {min(busy):.0%} busy until the last fits, and {statistics.mean(whole):.0%} to the end",
            flush=True,
        )


def real(folder):
    cache = {"FACETASKS_CACHE": str(folder / "cache"), "PYTHONPATH": str(ROOT / "workflows")}
    timed("facetasks", "plan", "demo", f"storage={folder}/none", environment=cache)  # draws the faces for both
    in_turn = sum(
        timed("facetasks", "sweep", f"paper-gaze-{part}", *SMALL, f"storage={folder}/in-turn", environment=cache)[0]
        for part in PARTS
    )
    together, _ = timed("gaze_paper", *SMALL, f"storage={folder}/together", environment=cache)
    print(f"On {hardware()}: three commands {in_turn:.0f} s, gaze_paper.py {together:.0f} s: {in_turn / together:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, nargs="*", default=[8, 32])
    parser.add_argument("--no-real", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for slots in options.slots:
            simulated(Path(scratch, str(slots)), slots)
        if not options.no_real:
            real(Path(scratch))
