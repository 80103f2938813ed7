"""Scripts in processes of their own, and noise."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BACKEND = os.environ.get("LATQCD_TEST_BACKEND", "cpu")
ENVIRONMENT = {
    **os.environ,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MPLBACKEND": "agg",
}
INIT = f"import latqcd, numpy as np; latqcd.init(backend={BACKEND!r}, threads=1)\n"


def start(*arguments, ranks=1, **variables):
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    return subprocess.Popen(
        [*launcher, sys.executable, *map(str, arguments)],
        env={**ENVIRONMENT, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    """Its standard output and error. `status=None` stands for any failure."""
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.terminate()
    is_right = process.returncode != 0 if status is None else process.returncode == status
    assert is_right, f"status {process.returncode}\n{out}\n{err}"
    return out, err


def script(text, ranks=1, status=0, head=INIT, **variables):
    return finish(start("-c", head + textwrap.dedent(text), ranks=ranks, **variables), status)


def command(*arguments, ranks=1, status=0):
    return finish(start("-m", "latqcd", *arguments, ranks=ranks), status)


def result(name, folder="out"):
    return json.loads(Path(folder, "results", f"{name}.json").read_text())


def noise(shape, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=shape) + 1j * random.normal(size=shape)
