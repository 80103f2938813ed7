import os
import signal

import pytest
from support import BACKEND

import latqcd


def pytest_configure(config):
    config.addinivalue_line("markers", "long: slow, and so only in `make test-long`")
    # A shell's background job inherits an ignored Ctrl-C, for which two tests would wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    latqcd.init(backend=BACKEND, threads=1 if BACKEND == "cpu" else 0)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def links():
    """Four unequal extents would not fit four ranks, so two are alike."""
    chain = latqcd.Chain(latqcd.Gauge.hot([4, 6, 4, 8]), beta=5.7)
    for _ in range(3):
        chain.update()
    return chain.links


@pytest.fixture(scope="session")
def quark(links):
    return latqcd.Quark(links, kappa=0.11, csw=1.0, solver={"tolerance": 1e-12})


@pytest.fixture(scope="session")
def data():
    default = os.path.join(os.path.dirname(__file__), "../../../shared/data")
    folder = os.path.abspath(os.environ.get("LATQCD_TEST_DATA", default))
    if not os.path.isdir(folder):
        pytest.skip("LATQCD_TEST_DATA names no folder of reference data")
    return folder
