"""When a fit writes its checkpoint, and what it waits for."""

import threading
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch

from facetasks.runtime.fit import FitRun, take_resources
from facetasks.storage.location import Location
from facetasks.training.checkpoint import Checkpoints, finish_writing
from tests.commands import TINY
from tests.fits import job_for, start


@dataclass(frozen=True)
class SlowFile(Location):
    may_write: threading.Event

    def write(self, content):
        assert self.may_write.wait(60)
        super().write(content)


def test_res_swin_ge_is_saved_less_than_twice_a_minute_and_not_just_before_its_end(tmp_path):
    now = [0]
    training = SimpleNamespace(network=torch.nn.Linear(38_700, 1000, device="meta"))
    checkpoints = Checkpoints(Location(str(tmp_path / "checkpoint")), lambda: now[0])
    for now[0], seconds_left, due in ((30, 600, False), (60, 600, True), (60, 1, False)):
        assert checkpoints.is_due(training, seconds_left) == due


@pytest.mark.parametrize(("write_seconds", "gap"), [(5, 100), (60, 300)])
def test_a_slow_storage_gets_fewer_checkpoints(write_seconds, gap, gaze_store, tmp_path):
    now, training, file = [0], start(gaze_store), SlowFile(str(tmp_path / "checkpoint"), threading.Event())
    checkpoints = Checkpoints(file, lambda: now[0])
    checkpoints.save(training, None)
    now[0] = write_seconds
    assert not checkpoints.is_due(training, 1000)
    file.may_write.set()
    finish_writing()
    for now[0] in (gap - 1, gap):
        assert checkpoints.is_due(training, 1000) == (now[0] == gap)


def test_discarding_does_not_wait_for_an_upload_and_still_removes_it(gaze_store, tmp_path):
    file = SlowFile(str(tmp_path / "checkpoint"), threading.Event())
    checkpoints = Checkpoints(file)
    checkpoints.save(start(gaze_store), None)
    checkpoints.discard()
    assert not file.exists()  # the write is still held up
    file.may_write.set()
    finish_writing()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("breaks", [False, True])
def test_a_fit_that_is_put_off_saves_its_last_epoch_but_never_half_of_one(breaks, gaze_store, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoints, "is_due", lambda *_: False)
    setup, job = job_for("demo", f"data={gaze_store.path}", f"storage={tmp_path}", *TINY, "train.epochs=4")
    fit = setup.fit(setup.space.base, "p1", 0)
    run = FitRun(job, fit, take_resources(job))
    run.advance(), run.advance()
    if breaks:
        run.training.step.optimisers = None
        with pytest.raises(TypeError):
            run.advance()
    run.close()
    assert FitRun(job, fit, take_resources(job)).training.epochs_done == (0 if breaks else 2)
