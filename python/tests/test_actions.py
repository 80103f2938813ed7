"""Twisted masses, weights and self-tuning."""

import numpy as np
import pytest
from support import result

import latqcd
from latqcd import gamma

TWISTED = {"action": "twisted_mass", "kappa": 0.11, "csw": 1.0, "solver": {"tolerance": 1e-12}}


def test_a_twisted_mass_adds_i_mu_gamma_5(links, quark):
    psi = np.random.default_rng(1).normal(size=(8, 4, 6, 4, 4, 3))
    twisted = latqcd.Quark(links, mu=0.3, **TWISTED)
    more = np.asarray(twisted.apply(psi)) - np.asarray(quark.apply(psi))
    assert np.allclose(more, 0.3j * gamma("g5") @ psi, atol=1e-13)
    assert np.allclose(twisted.apply(twisted.solve(psi)), psi, atol=1e-9)


def test_the_blocks_of_a_doublet_solve_its_equation_with_the_decks_bits(links):
    keys = {"mu": 0.3, "epsilon": 0.2, **TWISTED}
    doublet = latqcd.Quark(links, **keys)
    up, down = (latqcd.Quark(links, mu=mu, **TWISTED) for mu in (0.3, -0.3))
    b = np.random.default_rng(2).normal(size=(8, 4, 6, 4, 4, 3))
    x0, x1 = (np.asarray(doublet.block(block).solve(b)) for block in ("01", "11"))
    assert np.allclose(np.asarray(up.apply(x0)) - 0.2 * x1, 0, atol=1e-9)
    assert np.allclose(np.asarray(down.apply(x1)) - 0.2 * x0, b, atol=1e-9)
    with pytest.raises(latqcd.InputError, match="block"):
        doublet.propagator()
    with pytest.raises(latqcd.InputError, match="doublet"):
        up.block("01")

    links.write("cfg")
    mesons = [{"quarks": ["h/01", "h/00"], "source": "s"}]
    latqcd.run(
        {"gauge": {"file": "cfg"}, "quark": {"h": keys}, "source": {"s": {}}, "mesons": mesons}
    )
    read = latqcd.Quark(latqcd.Gauge.read("cfg"), **keys)
    pion = latqcd.mesons(read.block("01").propagator(), read.block("00").propagator())["pion"][0]
    assert list(pion.real) == result("cfg")["mesons"][0]["re"]


def test_a_weight_is_the_mean_of_its_samples(quark):
    weight = quark.weight(regulator={"kind": 1, "mu": 0.02}, splits=[0.01], noise=3)
    assert weight.samples.shape == (2, 3) and (weight.samples > 0).all()
    assert float(weight) == pytest.approx(np.exp(-weight.samples).mean(axis=1).prod(), rel=1e-12)
    assert float(quark.weight(poles=14, range=[0.1, 9])) == pytest.approx(1, abs=1e-6)
    with pytest.raises(latqcd.InputError, match="range"):
        quark.weight(poles=3)


def test_load_applies_the_weights_as_the_report_does():
    sea = [{"quark": "l", "flavours": 2, "regulator": {"kind": 1, "mu": 0.1}}]
    chain = {"beta": 5.0, "thermalize": 5, "separation": 1, "configurations": 8}
    latqcd.run(
        {
            "lattice": {"size": [2, 2, 2, 4]},
            "gauge": {"start": "hot"},
            "quark": {"l": {"kappa": 0.15}},
            "generate": {"algorithm": "hmc", "hmc": {"steps": 3, "sea": sea}, **chain},
        }
    )
    plaquette, report = latqcd.load("out").plaquette(), latqcd.report("out")
    weights = np.exp([result(f"cfg.{n}")["weights"][0]["log"] for n in range(1, 9)])
    assert np.allclose(plaquette.weights, weights / weights.mean())
    expected = pytest.approx(weights @ plaquette.values / weights.sum(), rel=1e-12)
    assert plaquette.average() == expected and plaquette.to_pyerrors().value == expected
    assert report["plaquette"]["value"] == expected
    for drop_weights in (np.asarray, np.mean, list):
        with pytest.warns(UserWarning, match="weights"):
            drop_weights(plaquette)
    assert latqcd.load("out", unweighted=True).plaquette().average() != expected


def test_a_chain_tunes_itself_before_it_updates():
    start = latqcd.Gauge.cold([4, 4, 4, 4])
    chain = latqcd.Chain(start, beta=5.7, algorithm="hmc", hmc={"steps": "auto"})
    with pytest.raises(latqcd.InputError, match="tune"):
        chain.update()
    assert "steps = " in chain.tune(40)
    assert sum(chain.update().accepted for _ in range(20)) >= 12
