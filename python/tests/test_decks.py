"""The module beside the command: the same bits, on any ranks."""

import json
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from support import INIT, ROOT, command, finish, result, script, start

import latqcd

SMEAR = {"width": 1.0, "steps": 3}
QUARKS = {"l": {"kappa": 0.12, "csw": 1.0}, "s": {"kappa": 0.1, "twist": [0.1, 0, 0, 0]}}
SOURCE = {"position": [1, 2, 3, 5], "smear": SMEAR}
MESONS = {"channels": ["pion", "rho_y", "a4p"], "momenta": [[0, 0, 0], [1, -1, 0]]}
BARYONS = {"channels": ["lambda", "sigma_negative"], "momenta": [[0, 0, 1]]}
DECK = {
    "gauge": {"file": "cfg"},
    "quark": QUARKS,
    "source": {"a": SOURCE},
    "sink": {"k": {"smear": SMEAR}},
    "mesons": [{"quarks": ["l", "s"], "source": "a", **MESONS}],
    "baryons": [{"quarks": ["l", "l", "s"], "source": "a", "sink": "k", **BARYONS}],
    "flow": {"step": 0.05, "time": 0.2},
}
CHAIN = {
    "lattice": {"size": [4, 4, 4, 4]},
    "gauge": {"start": "cold"},
    "generate": {"beta": 5.7, "thermalize": 10**8, "separation": 1, "configurations": 1},
}


@pytest.mark.parametrize("ranks", [1, 4])
def test_correlators_have_the_decks_bits(ranks, links):
    links.write("cfg")
    latqcd.run(DECK)
    out, _ = script(
        f"""
        links = latqcd.Gauge.read("cfg")
        l, s = (latqcd.Quark(links, **keys).propagator(**{SOURCE}) for keys in {[*QUARKS.values()]})
        found = latqcd.mesons(l, s, **{MESONS})
        found.update(latqcd.baryons(l, l, s, sink=dict(smear={SMEAR}), **{BARYONS}))
        rows = [[row.real.tolist(), row.imag.tolist()] for rows in found.values() for row in rows]
        q = links.flow(**{DECK["flow"]}).q_slices.tolist()
        if latqcd.rank() == 0:
            print(__import__("json").dumps([rows, q]))
        """,
        ranks,
    )
    stored = result("cfg")
    rows = [[row["re"], row["im"]] for row in stored["mesons"] + stored["baryons"]]
    assert len(rows) == 8
    assert json.loads(out) == [rows, stored["flow"]["q_slices"]]


def test_a_hot_start_is_the_decks():
    deck = {
        "lattice": {"size": [4] * 4},
        "gauge": {"start": "hot"},
        "wilson_loops": {"max": [1, 1]},
    }
    latqcd.run(deck, run={"seed": 7, "output": Path("other")})
    stored = result("hot", "other")
    assert stored["configuration"]["fingerprint"] == latqcd.Gauge.hot([4] * 4, 7).fingerprint()
    assert stored["run"]["backend"] == latqcd.init().backend


def test_the_command_comes_with_the_module():
    command(ROOT / "input/pion.toml", "--set", "run.threads=1", ranks=2)
    pion = np.asarray(latqcd.load("out").correlator("pion", momentum=[0, 0, 0]))
    assert pion.real.tolist() == [result("cfg.1")["mesons"][0]["re"]]
    _, err = command("absent.toml", status=2)
    with pytest.raises(latqcd.InputError) as refusal:
        latqcd.run("absent.toml")
    assert str(refusal.value) in err


@pytest.mark.parametrize(
    "number, name", [(signal.SIGINT, "KeyboardInterrupt"), (signal.SIGTERM, "Stopped")]
)
def test_a_signal_stops_a_deck_at_a_checkpoint(number, name):
    process = start("-c", f"{INIT}latqcd.run({CHAIN})")
    while not Path("out/lock").exists() and process.poll() is None:
        time.sleep(0.05)
    time.sleep(0.5)
    process.send_signal(number)
    assert name in finish(process, None)[1]
    assert Path("out/checkpoints/cfg/state.json").exists()


def test_the_wall_time_raises():
    with pytest.raises(latqcd.Stopped, match="wall_time"):
        latqcd.run(CHAIN, run={"wall_time": "1s"})


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_examples_of_the_readme_and_the_manual_run(ranks):
    for page in ["README.md", "docs/python.md"][: 3 - ranks]:
        blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
        out, _ = script("\n".join(blocks), ranks)
        assert out


def test_a_pion_by_einsum():
    out, _ = finish(start(ROOT / "python/examples/pion_by_einsum.py"))
    assert "rho_x" in out


def test_a_measurement_of_ones_own_is_the_same_on_any_ranks():
    example = ROOT / "python/examples/own_measurement.py"
    alone, shared = (finish(start(example, ranks=ranks))[0] for ranks in [1, 2])
    assert alone == shared and alone.count("plaquette") == 2


def test_a_gevp_with_a_plot():
    out, _ = finish(start(ROOT / "python/examples/gevp.py"))
    ground, excited, report = map(float, re.findall(r"level \d: ([\d.]+)", out))
    assert abs(ground - report) < 0.05 and excited > ground + 0.3
    assert Path("out/gevp/gevp.png").read_bytes().startswith(b"\x89PNG")
