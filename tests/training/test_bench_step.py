import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.long
def test_the_step_benchmark_runs_without_ray_mlflow_or_optuna(tmp_path):
    for library in ("ray", "mlflow", "optuna"):
        (tmp_path / f"{library}.py").write_text("raise ImportError")
    command = [sys.executable, "-m", "benchmarks.step", "--size", "debug", "--device", "cpu", "--seconds", "0"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment, text=True)
    assert output.count("1.00x plain") >= 2
    assert output.count("  facetasks (") == 2
