"""With a single split there are no folds to race, so poor fits are stopped by epoch."""

import optuna

from facetasks.search.records import Record

# Rungs lie at shares of a fit's own schedule, so that fits of different lengths can meet at them.
RUNGS = {1: 0.3, 2: 0.6}  # Optuna's step, and the share of the epochs
FEWEST_EPOCHS = 3
FEWEST_RIVALS = 2


class Halving:
    """Optuna's successive halving: at each rung, the worse half of the fits that have reached it stop."""

    def __init__(self) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2)
        self._study = optuna.create_study(pruner=pruner)
        self._trials: dict[str, optuna.Trial] = {}
        self._reached: dict[int, set[str]] = {step: set() for step in RUNGS}

    def should_stop(self, fit: Record) -> bool:
        """Take note of the fit's curve so far. Earlier records are passed in too, on a resume."""
        stop = False
        for step, share in RUNGS.items():
            epoch = round(share * fit.epochs)
            if fit.epochs < FEWEST_EPOCHS or len(fit.curve) < epoch or fit.key in self._reached[step]:
                continue
            if fit.key not in self._trials:
                self._trials[fit.key] = self._study.ask()
            trial = self._trials[fit.key]
            trial.report(fit.curve[epoch - 1].score or 0.0, step)
            stop = trial.should_prune() and len(self._reached[step]) >= FEWEST_RIVALS
            self._reached[step].add(fit.key)
        return stop


def expected_share_of_epochs(epochs: int, fits: int) -> float:
    """How much of their schedules `fits` fits train in all, if half stop at each rung."""
    if epochs < FEWEST_EPOCHS or fits <= FEWEST_RIVALS:
        return 1
    ends = [*RUNGS.values(), 1]
    later = sum((end - start) / 2**rung for rung, (start, end) in enumerate(zip([0, *ends], ends, strict=False)))
    return (FEWEST_RIVALS + (fits - FEWEST_RIVALS) * later) / fits
