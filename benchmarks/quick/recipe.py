"""Error against training time:

Each fit trains on the earlier half of the people, on one core, with a fit on every core.
"""

import numpy as np
from scipy import stats

from benchmarks.quick.people import DATASETS, fits

SEEDS = 3


def compare(data):
    sizes = DATASETS[data.name]
    sides = [("gaze", sizes.base), ("gaze-quick", sizes.long), ("gaze-quick", sizes.short)]
    results = fits(data, [(*side, seed) for seed in range(SEEDS) for side in sides])
    base_seconds, base_errors = map(np.array, zip(*results[:: len(sides)], strict=True))
    print(f"| | Seconds a fit | Of the base's | Degrees | By seed | Change, with its 95% interval |\n|{'---|' * 6}")
    for number, (space, overrides) in enumerate(sides):
        seconds, errors = map(np.array, zip(*results[number :: len(sides)], strict=True))
        cells = [
            " ".join([space, *overrides]),
            f"{seconds.mean():.0f}",
            f"{seconds.mean() / base_seconds.mean():.2f}",
            f"{errors.mean():.2f}",
            ", ".join(f"{error:.2f}" for error in errors.mean(axis=1)),
            _change(base_errors.mean(axis=0), errors.mean(axis=0)) if number else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def _change(before, after):
    """Paired by person."""
    low, high = np.array(stats.ttest_rel(after, before).confidence_interval()) / before.mean()
    return f"{after.mean() / before.mean() - 1:+.0%} ({low:+.0%} to {high:+.0%})"
