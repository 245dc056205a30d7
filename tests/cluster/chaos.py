"""One sweep on the loopback stack, calm and then under seeded random faults: `make chaos`."""

import argparse
import random
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from facetasks.results.folder import LOCK, SweepFolder
from facetasks.storage.location import Location
from tests import drawn
from tests.cluster.stack import whole_stack
from tests.commands import alive, mlflow_runs, results, scores, wait_for
from tests.runtime.small_network import SPACE

PEOPLE = 3
LAST_FAULT_AT = 0.6  # of the fits


class Sweep:
    """Runs it to its end, through the faults that it is given."""

    def __init__(self, stack, name, settings, outage_seconds=0, seed=0):
        self.stack, self.name, self.outage_seconds, self.random = stack, name, outage_seconds, random.Random(seed)
        self.folder = SweepFolder(Location(f"s3://faces/{name}"), name)
        (stack.folder / "small.yaml").write_text(SPACE)
        self.command = ["sweep", stack.folder / "small.yaml", f"name={name}", f"storage=s3://faces/{name}", *settings]
        self.drivers, self.frozen, self.records, self.rewritten = [], [], {}, set()
        self.seconds_out = 0  # of the whole cluster, in which nothing could have been trained
        self._ending = ExitStack()

    def run(self, faults=(), fits=0):
        """Returns its seconds."""
        # The broken node comes first, for it takes the most fits to play out.
        faults = sorted(self.random.sample(faults, len(faults)), key=lambda f: f is not Sweep.node_that_fails_every_fit)
        moments = sorted(self.random.uniform(1, LAST_FAULT_AT * fits) for _ in faults)
        moments[:1] = [1] * bool(faults)
        with self._ending:
            start, self.driver = time.monotonic(), self._start_driver()
            for moment, fault in zip(moments, faults, strict=True):
                self._wait_until(lambda moment=moment: len(self.records) >= moment)
                print(f"{time.monotonic() - start:4.0f} s, {len(self.records):3} fits: {fault.__name__}", flush=True)
                fault(self)
            self._wait_until(lambda: self.driver.poll() is not None)
            seconds = time.monotonic() - start
        assert self.driver.returncode == 0, self.driver.output()
        return seconds

    def _start_driver(self):
        name = f"{self.name}-{len(self.drivers)}"
        self.drivers.append(self._ending.enter_context(self.stack.driver(name, *self.command)))
        return self.drivers[-1]

    def _wait_until(self, condition):
        while True:
            has_ended = self.driver.poll() is not None
            for name, file in (self.folder.fits.root / "records").files().items():
                if self.records.setdefault(name, file) != file:
                    self.rewritten.add(name)
            if found := condition():
                return found
            assert not has_ended, f"It ended too soon:\n{self.driver.output()}"
            time.sleep(0.5)

    def _training_worker(self):
        def candidates():
            found = (self.stack.running_on(node, "FitTrial.train") for node in ("head", "node"))
            return [worker for workers in found for worker in workers if worker not in self.frozen]

        return self.random.choice(self._wait_until(candidates))

    def _for_a_while(self, begin, end):
        """Beside the faults that follow."""
        begin()
        timer = threading.Timer(self.outage_seconds, end)
        timer.start()
        self._ending.callback(timer.join)

    @contextmanager
    def _outage(self, share=1):
        start = time.monotonic()
        yield
        self.seconds_out += share * (time.monotonic() - start)

    def killed_worker(self):
        self._training_worker().kill()

    def frozen_worker(self):
        self.frozen.append(worker := self._training_worker())
        worker.suspend()

    def lost_node(self):
        with self._outage(share=0.5):
            self.stack.kill("node")
            self.stack.start_node(env=small_disk_of(self.stack))

    def node_that_fails_every_fit(self):
        self.stack.start_node("broken", env={"SMALL_IS_BROKEN": "1"})
        self._ending.callback(self.stack.retire, "broken")
        self._wait_until(lambda: "is set aside. Fits fail there" in self.driver.output())

    def bucket_outage(self):
        with self._outage():
            self.stack.processes["s3"].suspend()
            time.sleep(self.outage_seconds)
            self.stack.processes["s3"].resume()

    def mlflow_outage(self):
        server = self.stack.processes["mlflow"]
        family = [server, *server.children(recursive=True)]
        self._for_a_while(lambda: [each.suspend() for each in family], lambda: [each.resume() for each in family])

    def full_disk(self):
        """A node's, with its cache and its temporary files."""
        filler = self.stack.folder / "disk/filler"
        with filler.open("wb") as file:
            assert subprocess.run(["cat", "/dev/zero"], stdout=file, stderr=subprocess.DEVNULL).returncode
        done, since = len(self.records), time.monotonic()
        self._wait_until(lambda: len(self.records) > done + 2 and time.monotonic() - since > self.outage_seconds)
        filler.unlink()

    def second_driver(self):
        second = self._start_driver()
        assert second.wait(120) == 2 and "in use by another run" in second.output(), second.output()

    def frozen_driver(self):
        def holder():
            return (self.folder.root / LOCK).read().split()[0]

        first, frozen = holder(), self.driver
        with self._outage():
            frozen.suspend()
            self.driver = self._start_driver()
            wait_for(lambda: holder() != first)
            frozen.resume()
        assert frozen.wait(120) == 2 and "Another run took over" in frozen.output(), frozen.output()


FAULTS = [
    *[Sweep.killed_worker] * 2,
    Sweep.frozen_worker,
    Sweep.lost_node,
    Sweep.node_that_fails_every_fit,
    Sweep.bucket_outage,
    Sweep.mlflow_outage,
    Sweep.full_disk,
    Sweep.second_driver,
    Sweep.frozen_driver,
]


def small_disk_of(stack):
    return {"TMPDIR": f"{stack.folder}/disk", "FACETASKS_CACHE": f"{stack.folder}/disk/cache"}


@contextmanager
def node_on_a_small_disk(stack):
    (disk := stack.folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "none", disk], check=True)
    try:
        stack.retire("node")
        stack.start_node(env=small_disk_of(stack))
        yield
    finally:
        stack.retire("node")
        subprocess.run(["umount", "--lazy", disk], check=True)
        stack.start_node()


def require_unharmed(sweep, calm, fits):
    stack, folder = sweep.stack, sweep.folder
    assert scores(folder.root) == scores(calm.folder.root) and len(results(folder.root)) == fits
    assert len(sweep.records) == fits and not sweep.rewritten
    _, runs = mlflow_runs(stack.mlflow_uri, sweep.name)
    assert [run.info.status for run in runs["fold"]] == ["FINISHED"] * fits
    assert not [driver.output() for driver in sweep.drivers if "Traceback" in driver.output()]
    wait_for(lambda: not any(map(alive, sweep.frozen)), 30)
    wait_for(lambda: not any(stack.running_on(node, "FitTrial") for node in ("head", "node")), 30)
    assert not [*stack.folder.glob("facetasks-*"), *stack.folder.glob("disk/tmp*")]
    litter = ("/.ray-", ".partial", "/claims/", "/drivers/", "/checkpoints/", f"/{LOCK}")
    left = [name for name in folder.storage.files() if any(part in name for part in litter)]
    assert not left, left


def calm_and_chaos(stack, fits, settings, outage_seconds, seed):
    """The seconds of the calm sweep, of the other, and of its outages."""
    settings = [*settings, f"search.seeds={fits // PEOPLE}", "search.keep_weights=0"]
    calm, rough = Sweep(stack, "calm", settings), Sweep(stack, f"chaos{seed}", settings, outage_seconds, seed)
    with node_on_a_small_disk(stack):
        seconds = calm.run(), rough.run(FAULTS, fits)
        require_unharmed(rough, calm, fits)
    return *seconds, rough.seconds_out


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=300)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("settings", nargs="*", metavar="key=value")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = drawn.write_gazehub(Path(folder), people=PEOPLE, faces=48)
        with whole_stack({"gaze": data}) as stack:
            settings = [f"train.epochs={given.epochs}", *given.settings]
            calm, rough, out = calm_and_chaos(stack, given.fits, settings, 20, given.seed)
    print(
        f"{given.fits} fits: {calm:.0f} s when calm, and {rough:.0f} s with faults, of which {out:.0f} s were outages."
    )
    print(f"Lost beyond the outages: {(rough - out) / calm - 1:.0%}. Every score is the same.")


if __name__ == "__main__":
    main()
