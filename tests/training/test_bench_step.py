import subprocess
import sys
from pathlib import Path

WITHOUT_THE_STACK = """
import runpy, sys
sys.modules.update(ray=None, mlflow=None, optuna=None)  # importing one now fails
runpy.run_module("benchmarks.step", run_name="__main__")
"""


def test_the_step_benchmark_runs_without_ray_mlflow_or_optuna():
    command = [sys.executable, "-c", WITHOUT_THE_STACK, "--size", "debug", "--device", "cpu", "--seconds", "0"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert output.count("1.00x plain") >= 2
    assert output.count("  facetasks (") == 2
