"""What the report derives, against pyerrors and against a spectrum that is known."""

import json
from pathlib import Path

import made_up
import numpy as np
import pytest
from by_pyerrors import Analysis
from support import command

import latqcd

OPTIONS = {"c_a": -0.08, "z_a": 0.8, "z_v": 0.75, "sqrt_t0_fm": 0.167}
KINDS = {"mass", "amplitude", "splitting", "decay_constant", "critical_kappa", "dispersion", "gevp"}
KINDS |= {"potential", "string_tension", "r0", "topological", "polyakov", "spacing"}
REAL_FITS = [
    {"window": [7, 11]},
    {"source": "smeared", "window": [4, 7]},
    {"channel": "nucleon_negative", "window": [1, 3]},
    {"sink": "level 1", "window": [2, 4]},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("study"))
        made_up.write("out", 500)
        return Path("out").resolve()


def beside_pyerrors(folder, **options):
    """By each number's name, the ratio of our error to theirs. The values must agree."""
    report = latqcd.report(folder, **OPTIONS, **options)
    analysis = Analysis(latqcd.load(folder, ensemble="E"), report, made_up.BARE_MASSES)
    ratios = {}
    for name, theirs, ours in analysis.pairs():
        theirs.gamma_method()
        # The two weight the slices differently, which moves a value by a part of its error.
        assert abs(ours["value"] - theirs.value) < theirs.dvalue, name
        ratios[name] = ours["error"] / theirs.dvalue
    assert {name.split()[0] for name in ratios} == KINDS
    return ratios


def outliers(ratios):
    return {name: ratio for name, ratio in ratios.items() if not 0.8 < ratio < 1.2}


def test_each_derived_number_agrees_with_pyerrors(folder):
    fits = [{"window": [7, 10]}, {"sink": "level 1", "window": [1, 3]}]
    assert not outliers(beside_pyerrors(folder, fit=fits, potential={"window": [2, 5]}))


@pytest.mark.long
def test_those_of_a_real_ensemble_agree_too():
    latqcd.run(made_up.DECK, run={"threads": 0})
    ratios = beside_pyerrors("out", fit=REAL_FITS, potential={"window": [2, 4]})
    # On 120 configurations, an error's own error is a seventh, most of it from tau_int.
    assert len(outliers(ratios)) < len(ratios) / 20, outliers(ratios)


def test_the_automatic_analysis_finds_the_spectrum(folder):
    report = latqcd.report(folder, sqrt_t0_fm=0.167)

    def agrees(estimate, truth):
        assert abs(estimate["value"] - truth) < 4 * estimate["error"] < 0.2 * abs(truth), estimate

    names = {"pseudoscalar", "vector", "nucleon", "delta", "lambda", "sigma", "xi", "omega"}
    assert names <= {hadron["hadron"] for hadron in report["hadrons"]}
    for hadron in report["hadrons"]:
        is_quark = hadron["channel"] == "pcac"
        truth = (
            made_up.quark_mass(hadron["quarks"][0])
            if is_quark
            else made_up.mass(hadron["channel"], hadron["quarks"])
        )
        agrees(hadron["mass"], truth)
        agrees(hadron["mass"]["mev"], truth * 197.327 * np.sqrt(made_up.T0) / 0.167)
    masses = {
        (h["hadron"], *h["quarks"]): made_up.mass(h["channel"], h["quarks"])
        for h in report["hadrons"]
    }
    for splitting in report["splittings"]:
        a, b = (
            (hadron, *quarks) for hadron, quarks in zip(splitting["hadrons"], splitting["quarks"])
        )
        agrees(splitting, masses[a] - masses[b])
    assert any("correlators" in splitting for splitting in report["splittings"])
    assert len(report["critical_kappa"]) == 2
    for line in report["critical_kappa"]:
        agrees(line, made_up.CRITICAL_KAPPA)
    for relation in report["dispersion"]:
        agrees(relation["c_squared"], 1)
    pion = made_up.mass("pion", "ll")
    ground, excited = next(gevp for gevp in report["gevp"] if gevp["channel"] == "pion")["levels"]
    agrees(ground, pion)
    agrees(excited, pion + made_up.GAP)
    constants = [
        f for f in report["decay_constants"] if (f["channel"], f["quarks"][0]) == ("pion", "l")
    ]
    assert [f["source"] for f in constants] == ["local", "smeared"]
    for constant in constants:
        agrees(constant, 2 * made_up.quark_mass("l") * np.sqrt(2 * 0.3**2 / pion) / np.sinh(pion))

    moving = next(
        e for e in report["averaged_masses"] if (e["channel"], e["momentum"]) == ("pion", [1, 0, 0])
    )
    assert [e["momentum"] for e in moving["averaged"]] == [[1, 0, 0], [0, -1, 0], [0, 0, 1]]


def test_the_user_steers_it_from_a_file_and_from_flags(folder):
    Path("options.toml").write_text(
        'exclude = "cfg.1?"\n[[fit]]\nchannel = "rho"\nwindow = [6, 9]\n'
    )
    flags = ["--exclude", "cfg.7,cfg.8", "--channels", "rho,nucleon", "--set", "z_v=0.5"]
    command("report", folder, "--options", "options.toml", *flags)
    report = json.loads((folder / "report.json").read_text())
    assert report["configurations"] == 488 and "cfg.7" not in report["histories"]["names"]
    assert {entry["channel"][:3] for entry in report["masses"]} == {"rho", "nuc"}
    assert {tuple(e["window"]) for e in report["masses"] if "rho" in e["channel"]} == {(6, 9)}
    assert all(constant["renormalised"] for constant in report["decay_constants"])
    too_early = latqcd.report(folder, channels="pion", fit=[{"window": [1, 4]}], gevp={"t0": 20})
    assert all(any(word in note for note in too_early["notes"]) for word in ["χ²/dof", "no GEVP"])
    for options, cause in [
        ({"channels": ["rh0"]}, "no `rh0`"),
        ({"exclude": ["cfg.0"]}, "cfg.0"),
        (
            {"channels": "nucleon", "fit": [{"sink": "pont", "window": [4, 8]}]},
            "fit.0: no correlator",
        ),
        ({"fit": [{"window": [8, 4]}]}, "window"),
        ({"ca": 1}, "did you mean `c_a`"),
    ]:
        with pytest.raises(latqcd.InputError, match=cause):
            latqcd.report(folder, **options)
