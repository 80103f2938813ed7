"""`latqcd.load` against the result files."""

import shutil

import numpy as np
import pyerrors
import pytest
from support import result

import latqcd
from latqcd import InputError

DECK = {
    "lattice": {"size": [4, 4, 4, 4]},
    "gauge": {"start": "cold"},
    "generate": {
        "beta": 5.7,
        "thermalize": 20,
        "separation": 3,
        "configurations": 6,
        "number_step": 2,
    },
    "quark": {"l": {"kappa": 0.1}, "s": {"kappa": 0.09}},
    "source": {"a": {"count": 2, "position": "random"}},
    "mesons": [{"quarks": [["l", "l"], ["l", "s"]], "source": "a"}],
    "baryons": [
        {"quarks": ["l", "s", "s"], "source": "a", "channels": ["xi"], "momenta": [[1, 0, 0]]}
    ],
    "flow": {"step": 0.05, "time": 0.1},
    "wilson_loops": {"max": [2, 2]},
}
NUMBERS = [1, 3, 5, 7, 9, 11]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("replica") for _ in range(2)]
    for name, path in zip("ab", paths):
        latqcd.run(DECK, run={"output": path}, generate={"name": name})
    return paths


@pytest.fixture(scope="module")
def stored(folders):
    return [result(f"{name}.{n}", folder) for name, folder in zip("ab", folders) for n in NUMBERS]


def test_every_observable_is_an_array_of_what_is_stored(folders, stored):
    out = latqcd.load(folders)
    xi = np.array(
        [[np.add(row["re"], np.multiply(1j, row["im"])) for row in r["baryons"]] for r in stored]
    )
    cases = [
        (out.correlator("xi"), xi.mean(axis=1)),
        (out.correlator("xi", source_index=0), xi[:, 0]),
        (out.correlator("xi", source_index=1, momentum=(1, 0, 0)).imag, xi[:, 1].imag),
        (out.plaquette(), [r["configuration"]["plaquette"] for r in stored]),
        (out.observable("polyakov"), [complex(*r["configuration"]["polyakov"]) for r in stored]),
        (out.flow("q_slices"), [r["flow"]["q_slices"] for r in stored]),
        (out.flow_times, stored[0]["flow"]["t"]),
        (out.wilson_loops()[:, 1, 0], out.table("wilson_loops", "value", r=2, t=1)),
        (out.history(), [p for r in stored for p in r["chain"]["plaquette"]]),
        (
            out.table("solves", "iterations", quark="l", source_index=0),
            [r["solves"][0]["iterations"] for r in stored],
        ),
    ]
    for found, expected in cases:
        np.testing.assert_array_equal(found, expected)
    assert [out.correlator(**labels).shape for labels in out.correlators] == [(12, 4)] * 3
    assert len(latqcd.load(*folders, skip=1, exclude="*b.5").plaquette()) == 9


def test_pyerrors_gets_the_replicas_and_the_numbers(folders):
    out = latqcd.load(folders, ensemble="E")
    pion = out.correlator("pion", quarks=["l", "s"])
    corr = pion.to_pyerrors()
    assert isinstance(corr, pyerrors.Corr) and corr.T == 4
    assert [list(numbers) for numbers in corr[2].idl.values()] == [NUMBERS] * 2
    assert corr[2].e_names == ["E"]
    assert corr[2].value == pytest.approx(pion[:, 2].real.mean(), rel=1e-14)
    assert out.flow().to_pyerrors().shape == out.flow_times.shape
    # Two ensembles must not be taken as correlated.
    a, b = (latqcd.load(folder).plaquette().to_pyerrors() for folder in folders)
    assert len((a - b).e_names) == 2
    with pytest.raises(InputError, match="needs 5"):
        latqcd.load(folders, skip=2).plaquette().to_pyerrors()


def test_the_same_links_count_once(folders):
    shutil.copytree(folders[0], "copy")
    twice, once = latqcd.load(folders[0], "copy"), latqcd.load(folders[0])
    np.testing.assert_array_equal(twice.correlator("xi"), once.correlator("xi"), strict=True)


def test_errors_name_the_choices(folders):
    out = latqcd.load(folders)
    cases = [
        (lambda: out.correlator("pion"), r"add quarks= with one of \['l', 'l'\], \['l', 's'\]"),
        (lambda: out.correlator("rho"), "choices are 'pion', 'xi'"),
        (lambda: out.correlator("xi", quark="l"), "unknown label `quark`"),
        (lambda: out.table("solves", "iterations"), "differ in"),
        (lambda: out.flow("energy"), "e_clover"),
        (lambda: out.observable("name"), "no number"),
        (lambda: out.history("delta_h"), "no history"),
        (lambda: latqcd.load("absent"), "absent"),
        (lambda: latqcd.load(folders, exclude="c.1"), "c.1"),
    ]
    for call, cause in cases:
        with pytest.raises(InputError, match=cause):
            call()


def test_sources_at_several_times_between_boundaries_are_not_averaged():
    deck = {key: DECK[key] for key in ["quark", "mesons"]}
    deck.update(lattice={"size": [4, 4, 4, 8], "time_boundary": "open"}, gauge={"start": "hot"})
    latqcd.run(deck, source={"a": {"count": 6, "position": "random"}}, wilson_loops={"max": [2, 1]})
    latqcd.run(deck, source={"a": {"count": 6, "position": "random"}}, wilson_loops={"max": [1, 3]})
    out, labels = latqcd.load("out"), {"quarks": ["l", "l"], "source_index": 1}
    with pytest.raises(InputError, match="source_index="):
        out.correlator("pion", quarks=["l", "l"])
    t = out.table("mesons", "position", **labels)[0, 3]
    assert out.correlator("pion", **labels)[0, 7 - t] == 0
    assert out.wilson_loops().shape == (1, 1, 3)
