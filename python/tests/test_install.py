"""`pip install`, in a fresh environment outside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ENVIRONMENT, ROOT


def run(*words):
    environment = {key: value for key, value in ENVIRONMENT.items() if key != "PYTHONPATH"}
    return subprocess.run(
        words, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.mark.long
def test_a_wheel_of_the_last_commit_runs_the_readmes_example():
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is no git checkout")
    run(sys.executable, "-m", "venv", "fresh")
    run("fresh/bin/pip", "wheel", "--no-deps", f"git+{ROOT.as_uri()}")
    (wheel,) = Path().glob("latqcd-*-abi3-*.whl")
    run("fresh/bin/pip", "install", wheel)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    alone = run("fresh/bin/python", "-c", example)
    assert alone and alone == run("mpirun", "-n", "2", "fresh/bin/python", "-c", example)
    assert "MPI" in run("fresh/bin/latqcd", "info")
