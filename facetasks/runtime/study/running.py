"""A study, from its steps to its report.

Each step runs on a thread of its own, as it would alone, and the main thread gives their fits to Tune. The steps take
turns, and so run side by side only while they wait for the pool: imports and matplotlib are not safe among threads.
"""

import logging
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

from facetasks.config import RunSettings
from facetasks.errors import TrainingFailed, UserError
from facetasks.report.html.writing import report_on_study
from facetasks.report.names import short_path
from facetasks.results.folder import PAGE, STUDY, SweepFolder
from facetasks.results.study import StepState, StudyPhase, StudyState
from facetasks.results.writing import writing_to
from facetasks.runtime.pool.pool import Pool
from facetasks.runtime.pool.workers import SharedWorkers
from facetasks.runtime.ray.session import Session, check_this_machine, ray_session
from facetasks.runtime.study.parts import Part
from facetasks.runtime.study.reporting import check_parts, draw_study
from facetasks.runtime.study.step import Step
from facetasks.runtime.study.steps import Steps
from facetasks.runtime.sweep import INTERRUPTED
from facetasks.runtime.tracking.environment import quiet_mlflow
from facetasks.runtime.tracking.run import STUDY_KEY
from facetasks.runtime.tracking.runs import study_runs
from facetasks.runtime.tracking.tracker import Tracker
from facetasks.storage.location import without_credentials

WIND_DOWN_SECONDS = 20  # for the steps of an interrupted study. One that is cut off resumes as after a crash
log = logging.getLogger(__name__)


class StudyRun:
    """One run of a study's script."""

    def __init__(
        self,
        run: RunSettings,
        settings: dict[str, Any],
        steps: list[Step],
        parts: dict[str, Part],
        data_names: dict[str, str],
    ) -> None:
        self._run, self._steps, self._runner = run, steps, Steps(run, settings)
        self._parts, self._data_names = parts, data_names
        self.folder = SweepFolder.of(run)
        self._needs = {step: step.needs for step in steps}
        self._ended = {step: threading.Event() for step in steps}
        self._states = {step: StepState(name=step.name, kind=step.kind) for step in steps}
        self._pool, self._turn = Pool(self._has_step_outside_the_pool), threading.Lock()

    @quiet_mlflow()
    def run(self) -> StudyState:
        """Whatever ends it, the script can be run again."""
        check_this_machine(self._run)
        for step in self._steps:
            self._runner.check(step)
        check_parts(self._parts, self._runner)
        with writing_to(self.folder, as_study=True):
            tracker = Tracker(self._run, STUDY_KEY)
            phase: StudyPhase = "failed"
            try:
                self._publish("running", tracker)
                with ray_session(self._run) as session:
                    self._run_steps(session)
                phase = "finished" if all(state.has_succeeded for state in self._states.values()) else "failed"
                report_on_study(
                    self.folder,
                    partial(draw_study, self._state(phase), self._steps, self._parts, self._runner, self._data_names),
                )
            except KeyboardInterrupt:
                phase = "interrupted"
                log.info(INTERRUPTED)
                raise
            finally:
                state = self._publish(phase, tracker)
        if not (self.folder.root / PAGE).exists():
            raise TrainingFailed(f"The study has no report. Its steps' results are in {self.folder.root / STUDY}.")
        print(f"\nThe study's report is {short_path(self.folder.root / PAGE)}", flush=True)
        return state

    def _run_steps(self, session: Session) -> None:
        from facetasks.runtime.ray.tune import run_trials  # only now may Ray be imported

        threads = [threading.Thread(target=self._run_step, args=(s, session), daemon=True) for s in self._steps]
        try:
            for thread in threads:
                thread.start()
            run_trials(self._pool, session)
        finally:
            self._pool.close()
            give_up = time.monotonic() + WIND_DOWN_SECONDS
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(0, give_up - time.monotonic()))

    def _run_step(self, step: Step, session: Session) -> None:
        try:
            for other in self._needs[step]:
                self._ended[other].wait()
            with self._turn:
                self._note(step, self._outcome(step, session))
        finally:
            self._ended[step].set()

    def _outcome(self, step: Step, session: Session) -> StepState:
        state = self._states[step]
        if self._pool.is_closed:
            return state.replace(phase="interrupted")
        if lacking := [other.name for other in self._needs[step] if not self._states[other].has_result]:
            return state.replace(phase="skipped", error=f"It needs the step {lacking[0]}.")
        self._note(step, state.replace(phase="running"))
        is_needed = any(step in needs for needs in self._needs.values())
        try:
            return self._runner.run(step, SharedWorkers(step.name, self._pool, session, self._turn, is_needed))
        except KeyboardInterrupt:
            return state.replace(phase="interrupted")
        except (UserError, TrainingFailed) as error:
            cause = str(error)
        except Exception as error:
            log.exception("The step %s met an error.", step.name)
            cause = f"{type(error).__name__}: {error}"
        return state.replace(phase="failed", error=without_credentials(cause))

    def _note(self, step: Step, state: StepState) -> None:
        step.state = self._states[step] = state
        if state.error:
            log.warning("%s: %s. %s", step.name, state.phase, state.error)
        with suppress(OSError, UserError):  # it is written again at the end
            self._state("running").write(self.folder.root / STUDY)

    def _has_step_outside_the_pool(self) -> bool:
        """One that is starting or ending, and so may soon have work, or set another free."""
        ended = {step for step, event in self._ended.items() if event.is_set()}
        return sum(step not in ended and ended.issuperset(needs) for step, needs in self._needs.items()) > len(
            self._pool
        )

    def _state(self, phase: StudyPhase) -> StudyState:
        uri = without_credentials(self._run.tracking_uri or "") or None
        steps = list(self._states.values())
        return StudyState(name=self._run.name, phase=phase, steps=steps, tracking_uri=uri, updated=time.time())

    def _publish(self, phase: StudyPhase, tracker: Tracker) -> StudyState:
        state = self._state(phase)
        state.write(self.folder.root / STUDY)
        tracker.finish(study_runs(state, self.folder), is_all=phase in ("finished", "failed"))
        return state
