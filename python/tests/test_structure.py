"""Three-point functions, gauge fixing, spectra, loops and distillation, beside NumPy and the deck."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import result, script

import latqcd
from latqcd import gamma

QUARK = {"kappa": 0.11, "csw": 1.0, "solver": {"tolerance": 1e-12}}
SMEAR = {"width": 1.0, "steps": 3, "momentum": [0.4, 0, 0]}
SOURCE = {"position": [1, 2, 3, 5], "smear": SMEAR}
INSERTED = {"operators": ["gt", "conserved_z", "gx W_y-1..1"], "transfers": [[0, 0, 0], [1, 0, -1]]}


def numbers(rows):
    return np.array([np.array(row["re"]) + 1j * np.array(row["im"]) for row in rows])


def wave(lattice, momentum):
    """exp(ip·x) on the axes t, z, y, x."""
    axes = np.ix_(*(np.arange(extent) / extent for extent in lattice.size[::-1]))
    return np.exp(2j * np.pi * sum(n * x for n, x in zip(momentum[::-1], axes)))


def test_the_module_has_the_decks_bits_on_two_ranks(links):
    links.write("cfg")
    common = {"source": "a", "sink": "k", "separations": 4, "momentum": [1, 0, 0], **INSERTED}
    nucleon = {"channels": "nucleon_z", "insertions": "u", "diquark": "upper", "to": "h"}
    latqcd.run(
        {
            "gauge": {"file": "cfg"},
            "gauge_fixing": {"gauge": "coulomb", "tolerance": 1e-6},
            "quark": {"l": QUARK, "h": {"kappa": 0.1}},
            "source": {"a": SOURCE},
            "sink": {"k": {"smear": SMEAR}},
            "mesons": [{"quarks": ["l", "l"], "source": "a", "sink": "k"}],
            "three_point": [
                {"quarks": ["l", "l", "l"], **common, **nucleon},
                {"quarks": ["l", "l"], **common, "insertions": "quark"},
            ],
            "distillation": {"vectors": 2, "quarks": ["l", "h"], "times": 1},
        }
    )
    out, _ = script(
        f"""
        fixed = latqcd.Gauge.read("cfg").fix_gauge("coulomb", tolerance=1e-6)
        l, h = latqcd.Quark(fixed.links, **{QUARK}), latqcd.Quark(fixed.links, kappa=0.1)
        S = l.propagator(**{SOURCE})
        A = l.propagator(position=S.position, smear=dict({SMEAR}, momentum=[-0.4, 0, 0]))
        keys = dict(separation=4, momentum=[1, 0, 0], sink=dict(smear={SMEAR}), **{INSERTED})
        basis = latqcd.Distillation(fixed.links, vectors=2)
        found = [
            latqcd.mesons(S, A, sink=keys["sink"]),
            h.three_point(S, S, S, channel="nucleon_z", insertion="u", diquark="upper", **keys),
            l.three_point(S, A, insertion="quark", **keys),
            basis.mesons(basis.perambulator(l, 1), basis.perambulator(h, 1)),
        ]
        rows = np.concatenate([rows for each in found for rows in each.values()])
        if latqcd.rank() == 0:
            print(__import__("json").dumps([rows.view(float).tolist(), found[1].unpolarised.real]))
        """,
        2,
    )
    stored = result("cfg")
    rows = numbers(stored["mesons"] + stored["three_point"] + stored["distillation"]["mesons"])
    assert json.loads(out) == [
        rows.view(float).tolist(),
        stored["three_point"][0]["unpolarised"][0],
    ]


def test_the_unpolarised_two_point_function_is_the_nucleons(quark):
    S = quark.propagator(position=[0, 1, 2, 6])
    found = quark.three_point(S, S, S, separation=3, insertion="d", channel="nucleon_x")
    assert np.isclose(found.unpolarised, latqcd.baryons(S, S, S)["nucleon"][0, 3], 1e-12, 0)


def test_every_eigenpair_has_the_residual_that_it_states(links):
    quark = latqcd.Quark(links, kappa=0.14, csw=1.0, twist=[0.2, 0, 0, 0])
    found = quark.eigenpairs(14)
    vectors = np.array([np.asarray(v) for v in found.vectors])
    for value, residual, v in zip(found.values, found.residuals, vectors):
        miss = np.linalg.norm(gamma("g5") @ np.asarray(quark.apply(v)) - value * v)
        assert miss <= 1e-10 and abs(miss - residual) < 1e-14
    flat = vectors.reshape(14, -1)
    assert np.allclose(flat.conj() @ flat.T, np.eye(14), rtol=0, atol=1e-13)


def dense(quark):
    """The matrix of D."""
    shape = quark.links.lattice.size[::-1]
    sites = int(np.prod(shape))
    unit = np.eye(12).reshape(4, 3, 4, 3).transpose(0, 2, 1, 3)
    matrix = np.empty((sites, 4, 3, sites, 4, 3), complex)
    for site in range(sites):
        source = np.zeros((sites, 4, 4, 3, 3))
        source[site] = unit
        column = np.asarray(quark.apply(source.reshape(*shape, 4, 4, 3, 3)))
        matrix[:, :, :, site] = column.reshape(sites, 4, 4, 3, 3).transpose(0, 1, 3, 2, 4)
    return matrix.reshape(12 * sites, -1)


def test_spectra_signs_and_loops_are_those_of_the_dense_operator():
    signs = set()
    for seed, mass in enumerate([-0.5, -1.9, -2.1, -2.3, -2.6, -3.0]):
        quark = latqcd.Quark(latqcd.Gauge.hot([2, 2, 2, 4], seed), mass=mass, csw=0.7)
        D = dense(quark)
        values = np.linalg.eigvalsh(np.kron(np.eye(32), np.kron(gamma("g5"), np.eye(3))) @ D)
        assert np.allclose(quark.eigenpairs(5).values, sorted(values, key=abs)[:5], 0, 1e-12)
        signs.add(sign := quark.determinant_sign())
        assert sign == np.prod(np.sign(values))
    assert signs == {1, -1}

    loops = quark.loops(
        noise=1, dilution=["spin", "colour"], spacing=[2, 2, 2, 4], operators="gxgt"
    )
    inverse = np.linalg.inv(D).reshape(4, 8, 4, 3, 4, 8, 4, 3)
    assert np.allclose(
        loops["gxgt"][0], -np.einsum("ab,txbctxac->t", gamma("gxgt"), inverse), 0, 1e-7
    )
    assert quark.loops(noise=1).errors is None


@pytest.mark.long
def test_the_recorded_determinants_are_those_of_the_dense_operator(data):
    records = json.loads(Path(data, "expected_structure.json").read_text())["determinant"]
    records = [record for record in records if len(record["values"]) == 2]
    assert records
    for record in records:
        links = latqcd.Gauge.read(Path(data, record["file"]), reunitarise=False)
        expected = record["values"][1]
        found = np.linalg.slogdet(dense(latqcd.Quark(links, **record["quark"]))).logabsdet
        assert abs(found - expected["re"][0]) <= expected["tol"]


def test_vertices_are_those_of_numpy_and_free_quarks_have_the_free_propagator(quark):
    momenta = [1, -1, 0, 1.5], [0, 2, 1, -0.5]
    legs = [quark.propagator(type="momentum", momentum=p) for p in momenta]
    waves = [wave(quark.links.lattice, p).conj().reshape(-1, 1, 1) for p in momenta]
    out, into = (
        w * np.asarray(S).transpose(0, 1, 2, 3, 4, 6, 5, 7).reshape(-1, 12, 12)
        for S, w in zip(legs, waves)
    )
    assert np.allclose(legs[1].momentum_space(), into.mean(axis=0), 0, 1e-13)
    five = np.kron(gamma("g5"), np.eye(3))
    for name, vertex in latqcd.vertices(*legs).items():
        expected = five @ out.conj().swapaxes(1, 2) @ five @ np.kron(gamma(name), np.eye(3)) @ into
        assert np.allclose(vertex, expected.mean(axis=0), 0, 1e-13)

    free = {"mass": 0.3, "twist": [0.2, 0, 0, 0]}
    latqcd.run(
        {
            "lattice": {"size": [4, 4, 4, 6]},
            "gauge": {"start": "cold"},
            "quark": {"l": free},
            "source": {"p": {"type": "momentum", "momentum": momenta[0]}},
            "vertices": [{"quark": "l", "source": "p"}],
        }
    )
    loaded = latqcd.load("out")
    p = np.asarray(loaded.table("momentum_propagators", "momentum"))[0]
    slash = sum(np.sin(p_mu) * gamma(f"g{mu}") for p_mu, mu in zip(p, "xyzt"))
    S = np.kron(np.linalg.inv((4.3 - np.cos(p).sum()) * np.eye(4) + 1j * slash), np.eye(3))
    assert np.allclose(np.asarray(loaded.momentum_propagator())[0], S, 0, 1e-10)
    expected = S @ np.kron(gamma("gyg5"), np.eye(3)) @ S
    assert np.allclose(np.asarray(loaded.vertex("gyg5"))[0], expected, 0, 1e-10)


def test_distillations_files_hold_eigenvectors_and_their_products(quark):
    import h5py

    links, p = quark.links, [1, 0, -1]
    links.write("cfg")
    table = {"vectors": 5, "quarks": ["l", "l"], "times": 6, "momenta": [p], "save": True}
    deck = {"gauge": {"file": "cfg"}, "quark": {"l": QUARK}, "distillation": table}
    script(f"latqcd.run({deck})", 4)

    def read(name):
        with h5py.File(f"out/distillation/cfg/{name}.h5") as file:
            return file[name.split(".")[0]][()]

    V = np.stack([read(f"vectors.t{t}") for t in range(8)], axis=1)
    U, laplacian = np.asarray(links), 6 * V
    for k in range(3):
        link, axis = U[..., k, :, :], 4 - k
        laplacian -= np.einsum("...ab,n...b->n...a", link, np.roll(V, -1, axis))
        laplacian -= np.roll(np.einsum("...ba,n...b->n...a", link.conj(), V), 1, axis)
    values = np.array(result("cfg")["distillation"]["eigenvalues"])
    misses = laplacian - values.T.reshape(5, 8, 1, 1, 1, 1) * V
    assert np.linalg.norm(misses.reshape(40, -1), axis=1).max() < 1.1e-11

    phase = wave(links.lattice, [*p, 0]).conj()
    elementals = np.einsum("mtzyxa,tzyx,ntzyxa->tmn", V.conj(), phase, V)
    assert np.allclose(read("elementals.p1_0_-1"), elementals, 0, 1e-13)
    source = np.zeros((8, 4, 6, 4, 4, 3), complex)
    source[6, ..., 2, :] = V[3, 6]
    column = np.einsum("mtzyxa,tzyxsa->tsm", V.conj(), np.asarray(quark.solve(source)))
    assert np.allclose(read("perambulator.l.t6")[:, :, 2, :, 3], column, 0, 1e-11)

    basis = latqcd.Distillation(links, vectors=5)
    tau = basis.perambulator(quark, 6)
    assert (basis.vectors(2) == V[:, 2]).all() and (
        np.asarray(tau) == read("perambulator.l.t6")
    ).all()
    assert (basis.elementals(p) == read("elementals.p1_0_-1")).all()
    assert (
        np.asarray(latqcd.load("out").distilled("pion"))
        == basis.mesons(tau, tau, momenta=[p])["pion"]
    ).all()


def test_bad_requests_are_refused_with_their_cause(quark):
    S, other = quark.propagator(), quark.propagator(position=[1, 0, 0, 0])
    basis = latqcd.Distillation(quark.links, vectors=1)
    smeared = S.smear(width=1.0, steps=2)
    for call, cause in [
        (lambda: quark.three_point(S, separation=1, insertion="d"), "two or three"),
        (lambda: quark.three_point(S, smeared, separation=1, insertion="quark"), "not smeared"),
        (lambda: quark.three_point(S, other, separation=1, insertion="quark"), "one source"),
        (lambda: quark.three_point(S, S, separation=8, insertion="quark"), "past the lattice"),
        (lambda: quark.three_point(S, S, separation=1, insertion="u"), "takes"),
        (lambda: quark.loops(noise=1, spacing=[5, 1, 1, 1]), "past the 4 sites"),
        (lambda: quark.eigenpairs(0), "from 1 to 1024"),
        (lambda: quark.links.fix_gauge("axial"), "landau"),
        (lambda: S.momentum_space(), "momentum"),
        (lambda: quark.propagator(type="momentum", momentum=[0] * 4).momentum_space(), "0.5"),
        (lambda: latqcd.Distillation(quark.links, vectors=289), "only 288"),
        (lambda: basis.vectors(8), "no 8"),
        (lambda: basis.perambulator(quark, 8), "not on 8"),
        (lambda: basis.mesons(S, S), "perambulators"),
    ]:
        with pytest.raises(latqcd.InputError, match=cause):
            call()


def test_the_reports_ratios_and_charges_are_those_of_pyerrors():
    common = {"source": "s", "separations": [3, 4, 5]}
    latqcd.run(
        {
            "lattice": {"size": [4, 4, 4, 12]},
            "gauge": {"start": "cold"},
            "generate": {"beta": 8.0, "thermalize": 20, "separation": 3, "configurations": 8},
            "quark": {"l": {"kappa": 0.1}},
            "source": {"s": {"position": "random"}},
            "mesons": [{"quarks": ["l", "l"], "source": "s", "momenta": [[0, 0, 0], [-1, 0, 0]]}],
            "three_point": [
                {"quarks": ["l"] * 3, **common, "channels": "nucleon_up", "diquark": "upper"},
                {"quarks": ["l"] * 2, **common, "insertions": "quark", "operators": "gt"}
                | {"transfers": [[0, 0, 0], [1, 0, 0]]},
            ],
        }
    )
    loaded, report = latqcd.load("out"), latqcd.report("out")

    def isovector(operator, separation, part="real"):
        labels = {"channel": "nucleon_up", "separation": separation}
        (u, two), (d, _) = (loaded.three_point(operator, insertion=q, **labels) for q in "ud")
        u, d = ((q if part == "real" else q.imag).to_pyerrors() for q in (u, d))
        return (u - d) / two.to_pyerrors()

    def agrees(curve, index, expected):
        expected.gamma_method()
        assert np.isclose(curve["value"][index], expected.value, rtol=1e-9)
        assert np.isclose(curve["error"][index], expected.dvalue, rtol=0.2)

    charges = {each["charge"]: each for each in report["charges"] if each["flavour"] == "u-d"}
    vector, axial = isovector("gt", 4), isovector("gzg5", 4, "imag")
    agrees(charges["vector"]["plateaus"], 1, vector[2])
    agrees(charges["vector"]["summed"], 1, vector[1] + vector[2] + vector[3])
    agrees(charges["axial"]["over_vector"], 1, abs(axial[2]) / vector[2])
    agrees(report["z_v"][0]["values"], 1, 1 / (vector[2] - vector[8]))
    # Heavy quarks at a weak coupling are nearly those of the quark model.
    assert all(1.4 < charges[name]["over_vector"]["value"][1] < 1.7 for name in ("axial", "tensor"))
    three, two = loaded.three_point("gt", channel="pion", separation=4, transfer=[0, 0, 0])
    three, two = three.to_pyerrors(), two.to_pyerrors()
    agrees(report["z_v"][1]["values"], 1, two / (three[2] - three[8]))

    three, _ = loaded.three_point("gt", channel="pion", separation=5, transfer=[1, 0, 0])
    final, first = (loaded.correlator("pion", momentum=[p, 0, 0]).to_pyerrors() for p in (0, -1))
    root = np.sqrt(first[3] * final[2] * final[5] / (final[3] * first[2] * first[5]))
    agrees(report["ratios"][-1]["re"]["ratios"][2], 2, three.to_pyerrors()[2] / final[5] * root)


def test_fields_of_other_links_are_refused(links, quark):
    propagator = quark.propagator()
    rotated = latqcd.Quark(links.fix_gauge("landau", tolerance=0.1).links, kappa=0.11, csw=1.0)
    with pytest.raises(latqcd.InputError, match="in two gauges"):
        rotated.three_point(propagator, propagator, separation=3, insertion="quark")
    with pytest.raises(latqcd.InputError, match="in two gauges"):
        latqcd.Distillation(links, vectors=1).perambulator(rotated, 0)


def test_the_zero_modes_of_free_quarks_are_found():
    quark = latqcd.Quark(latqcd.Gauge.cold([4] * 4), kappa=0.125, boundary=[1, 1, 1, 1])
    assert np.abs(quark.eigenpairs(count=4).values).max() < 1e-10
