"""Ranks, threads, signals and forks."""

import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import BACKEND, noise, script

WITH_MPI4PY = """
links = latqcd.Gauge.hot([4, 4, 4, 8])
sites = MPI.COMM_WORLD.allreduce(np.asarray(links).size // 36)
assert (sites, latqcd.rank(), latqcd.ranks()) == (512, MPI.COMM_WORLD.rank, 2)
assert len(set(MPI.COMM_WORLD.allgather(links.plaquette()))) == 1
"""


def test_no_mpi_starts_without_a_launcher():
    script(
        """
        latqcd.Gauge.hot([4] * 4).plaquette()
        import mpi4py
        mpi4py.rc.initialize = False
        from mpi4py import MPI
        assert not MPI.Is_initialized() and latqcd.ranks() == 1
        """
    )


@pytest.mark.parametrize(
    "head",
    [
        "from mpi4py import MPI; import latqcd",
        "import latqcd; from mpi4py import MPI",
        "import latqcd; latqcd.rank(); from mpi4py import MPI",
    ],
)
def test_mpi4py_in_any_order(head):
    script(WITH_MPI4PY, 2, head=f"import numpy as np; {head}; latqcd.init(threads=1)\n")


def test_a_finalised_mpi_is_an_error_and_no_crash():
    out, _ = script(
        """
        links = latqcd.Gauge.cold([4] * 4)
        MPI.Finalize()
        try:
            links.plaquette()
        except latqcd.RunError as error:
            print(error)
        """,
        2,
        head="from mpi4py import MPI; import latqcd\n",
    )
    assert out.count("finalised") == 2


@pytest.mark.parametrize(
    "others", ["links.plaquette()", "from mpi4py import MPI; MPI.COMM_WORLD.barrier()"]
)
def test_an_exception_on_one_rank_ends_all(others):
    _, err = script(
        f"""
        links = latqcd.Gauge.cold([4] * 4)
        if latqcd.rank() == 1:
            raise KeyError("only here")
        {others}
        """,
        2,
        status=1,
    )
    assert "only here" in err


@pytest.mark.parametrize(
    "line, cause",
    [
        ("latqcd.rank() == 0 and links.plaquette()", "its script has ended"),
        ("latqcd.Quark(links, kappa=0.1 + latqcd.rank())", "kappa = 1.1"),
    ],
)
def test_ranks_that_differ_get_an_error(line, cause):
    _, err = script(f"links = latqcd.Gauge.cold([4] * 4); {line}", 2, status=1)
    assert "all ranks must make the same calls" in err and cause in err


def test_arrays_hold_a_ranks_sites_or_all(links, quark):
    b = noise((8, 4, 6, 4, 4, 3))
    np.savez("arrays.npz", u=links, b=b, x=quark.solve(b))
    script(
        """
        u, b, x = np.load("arrays.npz").values()
        try:
            latqcd.Gauge.from_numpy(u)
            raise AssertionError("the lattice was guessed")
        except latqcd.InputError as error:
            assert "size=" in str(error)
        links = latqcd.Gauge.from_numpy(u, size=[4, 6, 4, 8])
        lattice = links.lattice
        assert np.array_equal(links, u[lattice.box]) and links.shape != u.shape
        assert latqcd.Gauge.from_numpy(np.asarray(links)).fingerprint() == links.fingerprint()
        quark = latqcd.Quark(links, kappa=0.11, csw=1.0, solver={"tolerance": 1e-12})
        for given in [b, b[lattice.box]]:
            assert np.array_equal(lattice.gather(quark.solve(given)), x)
        assert np.allclose(lattice.slice_sums(b[lattice.box]), b.sum(axis=(1, 2, 3)), atol=1e-12)
        b[0, 0, 0, 0] = np.nan
        try:
            quark.solve(b)
            raise AssertionError("a rank has not seen the NaN")
        except latqcd.InputError:
            links.plaquette()
        """,
        4,
    )


def test_other_threads_run_and_ctrl_c_ends_a_long_call(links):
    before = links.plaquette()
    # It could never fire if the call kept the interpreter's lock.
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        links.flow(step=0.01, time=10**6, every=10**6)
    assert links.smear(type="stout", rho=0.1, steps=1).plaquette() > before


def test_threads_may_share_a_quark(quark):
    sources = [noise((8, 4, 6, 4, 4, 3), seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        for b, x in zip(sources, pool.map(quark.solve, sources)):
            np.testing.assert_array_equal(x, quark.solve(b))


def test_a_forked_child_gets_an_error_and_does_not_hang():
    out, _ = script(
        """
        import os, sys
        links = latqcd.Gauge.cold([4] * 4)
        if os.fork() == 0:
            try:
                links.plaquette()
            except latqcd.RunError as error:
                print(error)
            sys.exit()
        assert os.wait()[1] == 0 and links.plaquette() == 1
        """
    )
    assert "spawn" in out


def test_a_script_may_end_while_a_daemon_thread_computes():
    script(
        """
        import threading, time
        links = latqcd.Gauge.hot([4] * 4)
        keys = dict(step=0.01, time=10**6, every=10**6)
        threading.Thread(target=links.flow, kwargs=keys, daemon=True).start()
        time.sleep(0.3)
        """
    )


def test_fields_of_an_earlier_machine_stay_usable():
    script(
        f"""
        old = latqcd.Gauge.hot([4] * 4)
        assert latqcd.init(backend={BACKEND!r}, threads=2).ranks == 1
        assert old.plaquette() == latqcd.Gauge.hot([4] * 4).plaquette()
        """
    )


def test_the_stubs_are_those_of_the_compiled_half():
    script(
        "from mypy import stubtest; import sys; sys.argv[1:] = ['latqcd._native']; sys.exit(stubtest.main())",
        head="",
    )


def test_a_forked_child_may_analyse():
    deck = {
        "lattice": {"size": [4] * 4},
        "gauge": {"start": "hot"},
        "wilson_loops": {"max": [2, 3]},
    }
    script(
        f"""
        import multiprocessing
        latqcd.run({deck})
        with_threads = latqcd.report("out")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(latqcd.report, ["out"]).get(60) == with_threads
        """
    )


def test_a_ranks_child_runs_alone():
    script(
        """
        import subprocess, sys
        child = "import latqcd; assert latqcd.init(threads=1).ranks == 1"
        subprocess.run([sys.executable, "-c", child], check=True)
        """,
        2,
    )


def test_a_failing_exit_of_one_rank_ends_all():
    lines = """
        try:
            sys.exit(4)
        except SystemExit:
            pass
        if latqcd.rank() == 1:
            %s
        MPI.COMM_WORLD.barrier()
        """
    head = "import sys, time, latqcd; from mpi4py import MPI\n"
    script(lines % "sys.exit(3)", 2, status=3, head=head)
    # One that was caught does not count, however long the other rank goes on.
    script(lines % "pass" + "time.sleep(4 * latqcd.rank())", 2, head=head)
