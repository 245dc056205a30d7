"""Random sequences of what users do to a storage. No finished answer, model or file of theirs may be lost."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from facetasks.results.folder import SweepFolder, folders_in
from facetasks.results.upkeep.cleaning import clean
from facetasks.results.versions import MODEL_FILES, place_model
from facetasks.results.writing import writing_to
from facetasks.storage.location import Location
from tests.simulated.driving import driver_of
from tests.simulated.made_up import SMALL, demo, run
from tests.simulated.sweep import write_store

names, picks = st.sampled_from(["a", "b"]), st.integers(0, 999)
QUESTIONS = [[], ["train.epochs=9"], ["search.folds=p00"], ["space.model.window_size=[1,2,7]"], ["search.seeds=2"]]
USERS_FILES = ["notes.txt", "_fits/records/notes.json", "_fits/weights/mine/model.json", "mlartifacts/notes.txt"]
IN_A_SWEEP = ["report/mine.png", "model/README.md", "versions/notes.txt", "records/mine.json", "mine.partial"]


def scores(snapshot):
    return {cell.key: cell.score for cell in snapshot.cells}


class Crash(BaseException):
    pass


class Storage(RuleBasedStateMachine):
    scratch, stores = None, ()

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=self.scratch))
        self.answers, self.models, self.users_files = [], set(), set()
        self.cut = set()  # the keys of damaged records, whose scores only a snapshot may still have

    @property
    def storage(self):
        return Location(str(self.root))

    @rule(name=names, data=st.sampled_from([0, 1]), question=st.sampled_from(QUESTIONS), crash_at=st.none() | picks)
    def sweep(self, name, data, question, crash_at):
        """A crash stops every write from one on, as a power cut would."""
        writes_left = [float("inf") if crash_at is None else crash_at % 60]

        def until_the_crash(method):
            def call(location, *arguments):
                writes_left[0] -= 1
                if writes_left[0] < 0:
                    raise Crash
                return method(location, *arguments)

            return call

        space = demo(self.root, *SMALL, f"name={name}", f"data={self.stores[data]}", *question)
        with pytest.MonkeyPatch.context() as patch:
            for method in ("write", "copy_to", "remove"):
                patch.setattr(Location, method, until_the_crash(getattr(Location, method)))
            try:
                with driver_of(space) as driver:
                    snapshot = run(driver)
            except Crash:
                return
        assert snapshot.phase == "finished" and snapshot.table().complete.all()
        self.answers.append((name, scores(snapshot)))
        self.cut -= scores(snapshot).keys()

    @rule(name=names, question=st.sampled_from(QUESTIONS), fits=st.integers(1, 4))
    def interrupt(self, name, question, fits):
        with driver_of(demo(self.root, *SMALL, f"name={name}", f"data={self.stores[0]}", *question)) as driver:
            run(driver, most_fits=fits)

    @rule(name=names)
    def train(self, name):
        folder, text = SweepFolder(self.storage, name), f"model {len(self.models)}".encode()
        with writing_to(folder):
            for file in MODEL_FILES:
                (folder.fits.weights("f" * 16) / file).write(text)
            place_model(folder.fits.weights("f" * 16), folder)
        self.models.add(text)

    @rule(name=names, pick=picks)
    def add_a_file(self, name, pick):
        is_sweep = (self.root / name / ".facetasks").exists()
        choices = USERS_FILES + [f"{name}/{file}" for file in IN_A_SWEEP if is_sweep]
        self.users_files.add(file := choices[pick % len(choices)])
        (self.storage / file).write(b"mine")

    @rule()
    def move(self):
        before, self.root = self.root, shutil.copytree(self.root, Path(tempfile.mkdtemp(dir=self.scratch), "runs"))
        shutil.rmtree(before)

    @precondition(lambda self: self.answers)
    @rule(pick=picks, remove=st.booleans())
    def damage(self, pick, remove):
        """One file of a sweep at a time: with both its manifest and its snapshot gone, only its fits are left."""
        views = ("sweep.json", "state.json", "results.csv", "summary.json")
        files = sorted(path for path in self.root.rglob("*") if path.name in views)
        if not files or not self._is_whole((file := files[pick % len(files)]).parent):
            return
        content = file.read_bytes()
        file.unlink()
        if not remove:
            file.write_bytes(content[: len(content) // 2])

    @precondition(lambda self: self.answers)
    @rule(pick=picks)
    def cut_a_record(self, pick):
        records = sorted(self.root.glob("_fits/records/" + "?" * 16 + ".json"))
        if records:
            (file := records[pick % len(records)]).write_bytes(file.read_bytes()[:50])
            self.cut.add(file.stem)

    @rule()
    def clean(self):
        clean(self.storage, None, remove=True)

    def _is_whole(self, folder):
        files = [folder / "sweep.json", folder / "state.json"]
        return all(file.is_file() and file.read_bytes().endswith(b"}\n") for file in files)

    @invariant()
    def nothing_is_lost(self):
        found = [(folder, folder.snapshot()) for folder in folders_in(self.storage)]
        for name, answer in self.answers:
            wanted = {(key, score) for key, score in answer.items() if key not in self.cut}
            assert any(scores(kept).items() >= wanted for folder, kept in found if kept and folder.name == name)
        places = [place for folder, _ in found for place in folder.models()]
        whole = [{(place / file).read_if_there() for file in MODEL_FILES} for place in places]
        assert all({text} in whole for text in self.models)
        assert all((self.root / file).read_bytes() == b"mine" for file in self.users_files)


def test_no_answer_model_or_users_file_is_lost(tmp_path, monkeypatch):
    monkeypatch.setenv("FACETASKS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("os.fsync", lambda _: None)
    Storage.scratch = tmp_path
    Storage.stores = [write_store(tmp_path / f"store-{faces}", people=3, faces=faces) for faces in (4, 5)]
    run_state_machine_as_test(Storage, settings=settings(max_examples=40, stateful_step_count=20))
