"""Check a study's steps before any of them trains, and run one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from facetasks.catalog import open_data, read_for_model
from facetasks.config import RunSettings, fields_of, require_known
from facetasks.data.store import Store
from facetasks.errors import TrainingFailed, UserError, naming
from facetasks.models.card import may_be_the_same
from facetasks.models.seen import SeenFaces
from facetasks.report.console.datasets import describe_evaluation, evaluation_warnings
from facetasks.report.console.progress import show_warnings
from facetasks.results.folder import SweepFolder, existing_sweep
from facetasks.results.snapshot import Snapshot
from facetasks.results.study import StepState
from facetasks.runtime.launch import set_up
from facetasks.runtime.pool.workers import Workers
from facetasks.runtime.study.evaluation import run_evaluation, space_of_model
from facetasks.runtime.study.step import Awaited, Step, WinningValue, as_json, awaited_in, without_awaited
from facetasks.runtime.sweep import run_sweep
from facetasks.runtime.train import run_training, set_up_training, train_winner_if_asked
from facetasks.search.from_sweep import find_row, space_or_sweep, space_to_sweep
from facetasks.search.setup import Setup
from facetasks.search.space.space import Space
from facetasks.task import Task

EVALUATIONS = "evaluations"  # in the study's folder


class Steps:
    """Turns each step into a `Setup`, as soon as what it needs is known, and runs it."""

    def __init__(self, run: RunSettings, common: dict[str, Any]) -> None:
        """`common` are the settings of the whole study."""
        self._run, self.common = run, common
        self._open_store: Any = cache(open_data)
        self.setups: dict[Step, Setup] = {}
        self._stores: dict[Step, Store] = {}
        self._origins: dict[Step, Snapshot | None] = {}  # the sweep that a training's configuration comes from

    def check(self, step: Step) -> None:
        """A step that waits for another is checked with that one's space, and without the settings that it awaits."""
        with naming(f"The step {step.name}"):
            for value in awaited_in(step.settings):
                if isinstance(value, WinningValue):
                    require_known(value.key, fields_of(self.task_of(value.step).recipe), "winner")
                elif value.kind != "train":
                    raise UserError(f"only a training stands for a MODEL. Give it study.train({value.name}).")
            setup = set_up(self._stand_in(step), self._open_store) if step.needs else self._set_up(step)
            self._stores[step] = setup.store
            if step.kind == "sweep":
                setup.require_unseen_by_sweep()
                show_warnings(setup.protocol_warnings())
            if step.kind == "evaluate" and isinstance(step.source, Step):
                source = self._stores[step.source]
                read_for_model(str(setup.run.data), setup.task, setup.run.read, source.manifest.convention)
                _require_unseen(setup.store, source, step.source.name)

    def task_of(self, step: Step) -> Task:
        return self.setups[step].task if step in self.setups else self._stand_in(step).task

    def run(self, step: Step, workers: Workers) -> StepState:
        setup = self.setups.get(step) or self._set_up(step)
        state = StepState(name=step.name, kind=step.kind, phase="finished")
        if step.kind == "train":
            source = _source(step)
            return state.replace(
                path=run_training(setup, self._origins[step], source, self._overrides(step), step.config, workers)
            )
        if step.kind == "evaluate":
            result = run_evaluation(setup, _source(step), SweepFolder.of(self._run).root / EVALUATIONS, workers)
            print(
                workers.label + "\n".join([next(describe_evaluation(result)), *evaluation_warnings(result)]), flush=True
            )
            return state.replace(evaluation=result)
        snapshot = run_sweep(setup, workers)
        state = state.replace(path=snapshot.path, phase=snapshot.phase)
        if snapshot.phase == "failed":
            return state.replace(error="No configuration finished all its folds.")
        try:
            train_winner_if_asked(setup.run, snapshot, workers)
        except TrainingFailed as error:
            return state.replace(phase="incomplete", error=str(error))
        if failed := [fit for fit in snapshot.fits if fit.status == "failed"]:
            return state.replace(phase="incomplete", error=f"{len(failed)} of its fits failed: {failed[0].error}")
        return state

    def _set_up(self, step: Step) -> Setup:
        source, overrides = _source(step), self._overrides(step)
        if step.kind == "sweep":
            setup = set_up(space_to_sweep(source, overrides), self._open_store)
        elif step.kind == "train":
            space, self._origins[step] = space_or_sweep(source, overrides, step.config)
            setup = set_up_training(space, self._origins[step], self._open_store)
        else:
            setup = set_up_training(space_of_model(source, overrides), None, self._open_store)
        self.setups[step] = setup
        return setup

    def _overrides(self, step: Step, is_stand_in: bool = False) -> dict[str, Any]:
        """A step that goes on from another has that one's settings, and takes only the study's hardware."""
        has_own_recipe = isinstance(step.source, str) and step.kind != "evaluate"
        common = {key: value for key, value in self.common.items() if has_own_recipe or key.startswith("resources.")}
        own = without_awaited(step.settings) if is_stand_in else step.settings
        run = self._run
        place = {"storage": run.storage, "tracking_uri": run.tracking_uri, "study": run.name}
        return as_json(common | own | place, _result)

    def _stand_in(self, step: Step) -> Space:
        overrides = self._overrides(step, is_stand_in=True)
        has_own_reading = step.kind == "evaluate"
        while isinstance(step.source, Step):
            step = step.source
            earlier = self._overrides(step, is_stand_in=True).items()
            overrides = {k: v for k, v in earlier if not (has_own_reading and k.startswith("read."))} | overrides
        known = {key: value for key, value in overrides.items() if key != "search.best"}
        with _quietly():  # two rows may look alike for want of what they await
            return space_to_sweep(step.source, known)


def _require_unseen(target: Store, source: Store, training: str) -> None:
    scored, trained = target.labels[target.labels.rows_to_evaluate()], source.labels[source.labels.rows_in("train")]
    if len(seen := scored.name[SeenFaces.of(trained).include(scored)]):
        raise UserError(f"{training} trains on {len(seen)} of the faces that it would be scored on, such as {seen[0]}.")
    if source.manifest.grouped_by == "person" and may_be_the_same(trained.group.tolist(), scored.group.tolist()):
        show_warnings([f"{training} trains on people with the same names as those it is scored on. Are they the same?"])


def _source(step: Step) -> str:
    return step.source.path if isinstance(step.source, Step) else step.source


def _result(awaited: Awaited) -> Any:
    if isinstance(awaited, Step):
        return awaited.path
    path = awaited.step.path
    return find_row(existing_sweep(path)[1], path, None).settings[awaited.key]


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
