"""With a single split there are no folds to race, so poor fits are stopped by epoch."""

from collections.abc import Collection

import optuna

from facetasks.config import loss_of
from facetasks.results.records import Epoch, Record

# Rungs lie at shares of a fit's own schedule, so that fits of different lengths can meet at them.
RUNGS = {1: 0.3, 2: 0.6}  # Optuna's step, and the share of the epochs
FEWEST_EPOCHS = 3
FEWEST_RIVALS = 2
BEHIND_IN_LOSS, BEHIND_IN_SCORE = 1.1, 1.5  # times the best at the rung
Progress = tuple[Epoch, str]  # at a rung, and which loss function that is


class Halving:
    """Optuna's successive halving: at each rung, those in the worse half stop, if they are plainly behind."""

    def __init__(self) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2)
        self._study = optuna.create_study(pruner=pruner)
        self._trials: dict[str, optuna.Trial] = {}
        self._reached: dict[int, dict[str, Progress]] = {step: {} for step in RUNGS}
        self._earlier: list[Record] = []

    def recall(self, record: Record) -> None:
        """Add a fit of an earlier run. Entering these takes quadratic time, so it is put off until a new fit asks."""
        self._earlier.append(record)

    def should_stop(self, fit: Record) -> bool:
        for record in self._earlier:
            self._note(record)
        self._earlier.clear()
        return self._note(fit)

    def _note(self, fit: Record) -> bool:
        """Enter the fit's curve so far, and say whether it has fallen behind."""
        stop = False
        for step, share in RUNGS.items():
            number, rivals = round(share * fit.epochs), self._reached[step]
            if fit.epochs < FEWEST_EPOCHS or len(fit.curve) < number or fit.key in rivals:
                continue
            if fit.key not in self._trials:
                self._trials[fit.key] = self._study.ask()
            trial, epoch = self._trials[fit.key], fit.curve[number - 1]
            trial.report(epoch.score or 0.0, step)
            own = epoch, loss_of(fit.settings)
            stop = trial.should_prune() and len(rivals) >= FEWEST_RIVALS and _plainly_behind(own, rivals.values())
            rivals[fit.key] = own
        return stop


def _plainly_behind(own: Progress, rivals: Collection[Progress]) -> bool:
    """Until its rate decays, a fit with a high rate scores poorly and yet may win. Its training loss is low, though."""
    epoch, function = own
    best_loss = min((rival.loss for rival, theirs in rivals if theirs == function), default=0)
    best_score = min(rival.score or 0 for rival, _ in rivals)
    is_behind_in_loss = best_loss > 0 and epoch.loss > BEHIND_IN_LOSS * best_loss  # a user's loss may be negative
    return is_behind_in_loss or (epoch.score or 0) > BEHIND_IN_SCORE * best_score


def expected_share_of_epochs(epochs: int, fits: int) -> float:
    """How much of their schedules `fits` fits train in all, if half stop at each rung."""
    if epochs < FEWEST_EPOCHS or fits <= FEWEST_RIVALS:
        return 1
    ends = [*RUNGS.values(), 1]
    later = sum((end - start) / 2**rung for rung, (start, end) in enumerate(zip([0, *ends], ends, strict=False)))
    return (FEWEST_RIVALS + (fits - FEWEST_RIVALS) * later) / fits
