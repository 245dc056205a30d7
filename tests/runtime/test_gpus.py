"""Whole commands on null GPUs, through a real Ray. `make test-null-gpu` and `make test-long` run them."""

import csv
import shutil
import sys

import pytest

from tests import null_gpu
from tests.commands import ROOT, TINY, facetasks, read_json, results

pytestmark = pytest.mark.null_gpu
GRID = [*TINY, "train.precision=auto", "space.model.window_size=[1,2]", "train.lr=1e-3", "search.race=false"]


def records(sweep):
    return [read_json(path) for path in sweep.parent.glob("_fits/records/*.json")]


def cards_by_process(log):
    cards = {}
    for process, card in map(str.split, log.read_text().splitlines()):
        cards.setdefault(process, []).append(int(card))
    return sorted(cards.values())


def without_compiler(folder):
    """Only the shell that Ray needs is on the PATH, and nothing is left of what earlier tests have built."""
    (folder / "bin").mkdir()
    (folder / "bin/bash").symlink_to(shutil.which("bash"))
    return {
        "PATH": f"{folder}/bin",
        "TRITON_CACHE_DIR": f"{folder}/triton",
        "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor",
    }


@pytest.mark.parametrize(
    ("cards", "settings", "used"),
    [((86, 75), [], [[0], [1]]), pytest.param((86,), ["resources.gpus=0.5"], [[0], [0]], marks=pytest.mark.long)],
    ids=["whole", "halves"],
)
def test_each_fit_gets_its_own_gpu_or_share_and_all_one_precision(cards, settings, used, gaze_store, tmp_path):
    environment = null_gpu.environment(cards, log=tmp_path / "log")
    facetasks(
        "sweep", "demo", f"data={gaze_store.path}", *GRID, *settings, "search.seeds=3", cwd=tmp_path, env=environment
    )
    assert cards_by_process(tmp_path / "log") == used
    fits = records(tmp_path / "runs/demo")
    assert len(fits) == 18 and all(fit["fast_path"] == ["CUDA graphs"] and not fit["error"] for fit in fits)
    expected = {(f"Null GPU {card}", "bf16" if min(cards) >= 80 else "fp16") for (card,) in used}
    assert {(fit["device"], fit["precision"]) for fit in fits} == expected
    assert not list(tmp_path.glob("runs/_fits/checkpoints/*"))


@pytest.mark.long
def test_the_papers_network_is_swept_over_real_people_to_its_report(real_data, tmp_path):
    settings = ["model.pretrained=false", "train.epochs=2", "search.max_configs=2", "search.folds=p01,p02"]
    output = facetasks("sweep", "gaze", f"data={real_data}/pointing04", *settings, cwd=tmp_path).stdout
    fits = records(tmp_path / "runs/gaze")
    assert len(fits) >= 3 and all(fit["fast_path"] == ["CUDA graphs"] and fit["epochs_done"] == 2 for fit in fits)
    assert "; baseline " in output and "The best faces" in (tmp_path / "runs/gaze/report.html").read_text()


def test_each_ray_train_worker_gets_its_own_gpu_and_unlike_ones_agree_on_fp16(gaze_store, tmp_path):
    environment = null_gpu.environment((86, 86, 75), log=tmp_path / "log") | {"CUDA_VISIBLE_DEVICES": "1,2"}
    command = ["train", "demo", f"data={gaze_store.path}", *TINY, "train.precision=auto", "resources.workers=2"]
    facetasks(*command, cwd=tmp_path, env=environment)
    assert cards_by_process(tmp_path / "log") == [[1], [2]]
    assert read_json(tmp_path / "runs/demo/model/model.json")["fit"]["precision"] == "fp16"


@pytest.mark.long
def test_with_no_c_compiler_the_demo_finishes_and_its_models_predict(gaze_data, tmp_path):
    environment = null_gpu.environment(log=tmp_path / "log") | without_compiler(tmp_path)
    done = facetasks("sweep", "demo", cwd=tmp_path, env=environment)
    assert "(mean ± SD over 6 people)" in done.stdout and "goes on without" not in done.stderr
    assert {row["status"] for row in results(tmp_path / "runs/demo")} == {"collapsed"}
    model = next((tmp_path / "runs/_fits/weights").iterdir())
    facetasks("predict", model, gaze_data / "Image/p1", "--out", "gaze.csv", cwd=tmp_path, env=environment)
    assert len(list(csv.DictReader((tmp_path / "gaze.csv").read_text().splitlines()))) == 48
    assert len(cards_by_process(tmp_path / "log")) == 2  # the sweep's worker, and `predict`


@pytest.mark.long
def test_asked_to_compile_with_no_c_compiler_a_sweep_says_so_once_and_goes_on(gaze_store, tmp_path):
    environment = null_gpu.environment((86, 86)) | without_compiler(tmp_path)
    done = facetasks(
        "sweep", "demo", f"data={gaze_store.path}", *GRID, "resources.compile=true", cwd=tmp_path, env=environment
    )
    assert done.stderr.count("goes on without torch.compile") == 1 and "needs a working C compiler" in done.stderr
    assert [fit["fast_path"] for fit in records(tmp_path / "runs/demo")] == [["CUDA graphs"]] * 6


@pytest.mark.parametrize(
    ("command", "machine", "words"),
    [
        ("sweep", {"cards": (86, 70)}, "Null GPU 1 is an sm_70 card"),
        ("train", {"driver": 12_040}, "It needs a driver for CUDA 13"),
        ("plan", {"cards": (70,)}, "Null GPU 0 is an sm_70 card"),
        ("fit", {"driver": 12_040}, "It needs a driver for CUDA 13"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_named_before_training(command, machine, words, gaze_store, tmp_path):
    environment = null_gpu.environment(**machine)
    error = facetasks(command, "demo", f"data={gaze_store.path}", *TINY, cwd=tmp_path, env=environment, expect=2).stderr
    assert words in error and "resources.gpus=0" in error and "memory" not in error
    assert not records(tmp_path / "runs/demo")


@pytest.mark.long
def test_beside_an_old_card_the_cpu_trains_and_predicts(gaze_store, gaze_data, tmp_path):
    environment = null_gpu.environment((70,))
    facetasks("train", "demo", f"data={gaze_store.path}", *TINY, "resources.gpus=0", cwd=tmp_path, env=environment)
    done = facetasks("predict", "runs/demo/model", gaze_data / "Image/p1/face/0.jpg", cwd=tmp_path, env=environment)
    assert "Using the CPU. Null GPU 0 is an sm_70 card" in done.stderr and "0.jpg" in done.stdout


@pytest.mark.long
def test_plan_counts_compiling_where_there_will_be_any(gaze_store, tmp_path):
    command = ["plan", "demo", f"data={gaze_store.path}", *TINY, "model.name=resnet18-pure", "model.window_size=2"]
    assert "would not be compiled" in facetasks(*command, cwd=tmp_path).stdout
    assert "compiles up to 1 architecture" in facetasks(*command, "train.epochs=100000000", cwd=tmp_path).stdout


@pytest.mark.long
def test_the_step_benchmark_runs_its_gpu_cases_and_gives_no_speed():
    arguments = ["--size", "debug", "--seconds", "0", "--fits", "1", "2", "--no-compile"]
    output = facetasks(*arguments, cwd=ROOT, program=[sys.executable, "-m", "benchmarks.step"]).stdout
    assert output.count("2 fits a card") == 2 and output.count("facetasks (bf16), CUDA graphs") == 4
    assert "images/s" not in output
