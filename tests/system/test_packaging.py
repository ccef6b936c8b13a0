"""The package works outside the checkout, with nothing but what its wheel holds."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_a_simulation_runs_from_a_built_wheel(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, tmp_path / "site"], check=True)
    # -S leaves out the .pth file that points at the checkout; the dependencies are named instead.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [
        sys.executable,
        "-S",
        "-m",
        "fleetfit",
        "simulate",
        "--strategy",
        "reuse",
        "--out",
        ".",
    ]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)
    assert (tmp_path / "models" / "boat-1.onnx").exists()
    assert (tmp_path / "report.html").exists()
