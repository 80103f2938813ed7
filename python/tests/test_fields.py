"""Fields against plain NumPy, and arrays that are not as they should be."""

import copy
import pickle

import numpy as np
import pytest
from support import BACKEND, noise

import latqcd
from latqcd import Gauge, InputError, Propagator, Quark, Spinor

GAMMAS = [latqcd.gamma(name) for name in ["gx", "gy", "gz", "gt"]]


def dagger(u):
    return u.conj().swapaxes(-1, -2)


def ahead(array, mu, steps=1):
    return np.roll(array, -steps, axis=3 - mu)


def test_the_array_of_links_has_their_plaquette(links):
    u = np.moveaxis(np.asarray(links), 4, 0)
    assert u.shape == (4, 8, 4, 6, 4, 3, 3)

    def plane(mu, nu):
        loop = u[mu] @ ahead(u[nu], mu) @ dagger(u[nu] @ ahead(u[mu], nu))
        return np.einsum("...ii", loop).real.mean() / 3

    temporal = np.mean([plane(mu, 3) for mu in range(3)])
    spatial = np.mean([plane(0, 1), plane(0, 2), plane(1, 2)])
    assert links.plaquette("temporal") == pytest.approx(temporal, abs=1e-14)
    assert links.plaquette() == pytest.approx((spatial + temporal) / 2, abs=1e-14)
    assert links.wilson_loops(max=[2, 2])[0, 0] == pytest.approx(temporal, abs=1e-14)


def test_apply_is_wilsons_operator(links):
    u, psi = np.moveaxis(np.asarray(links), 4, 0), noise((8, 4, 6, 4, 4, 3))
    u[3, -1] *= -1
    expected = (4 + 0.3) * psi
    for mu, gamma in enumerate(GAMMAS):
        forward = np.einsum("...ij,...aj->...ai", u[mu], ahead(psi, mu))
        backward = ahead(np.einsum("...ij,...aj->...ai", dagger(u[mu]), psi), mu, -1)
        expected -= ((np.eye(4) - gamma) @ forward + (np.eye(4) + gamma) @ backward) / 2
    np.testing.assert_allclose(Quark(links, mass=0.3).apply(psi), expected, atol=1e-13)


def test_a_propagator_has_the_solutions_as_its_columns(links, quark):
    S = quark.propagator(position=[1, 2, 3, 5])
    b = np.zeros((8, 4, 6, 4, 4, 3))
    b[5, 3, 2, 1, 2, 1] = 1
    np.testing.assert_allclose(np.asarray(S)[..., :, 2, :, 1], quark.solve(b), atol=1e-12)
    source = Propagator.source(links, position=[1, 2, 3, 5])
    np.testing.assert_allclose(quark.apply(S), source, atol=1e-11)
    assert quark.solve(source).position == S.position == (1, 2, 3, 5)
    np.testing.assert_allclose(quark.solve(np.asarray(source)), S, atol=1e-12)
    assert 0 < S.statistics["residual"] <= 1e-12


def test_smearing_a_column_is_smearing_the_source(links):
    smear = {"width": 1.0, "steps": 3}
    column = np.asarray(Propagator.source(links))[..., :, 0, :, 2]
    smeared = np.asarray(Propagator.source(links, smear=smear))[..., :, 0, :, 2]
    assert np.count_nonzero(smeared) > 100
    np.testing.assert_allclose(Spinor.from_numpy(column).smear(links, **smear), smeared, atol=1e-15)


@pytest.mark.parametrize("seed", range(4))
def test_arrays_of_any_type_and_order_come_back_as_they_were(seed):
    size = 2 * np.random.default_rng(seed).integers(1, 4, 4)
    for kind, site in [(Spinor, (4, 3)), (Propagator, (4, 4, 3, 3))]:
        array = noise((*size[::-1], *site), seed)
        frozen = array.copy()
        frozen.flags.writeable = False
        unaligned = np.frombuffer(b"\0" + array.tobytes(), complex, offset=1).reshape(array.shape)
        forms = [
            frozen,
            unaligned,
            np.asfortranarray(array),
            array[::-1],
            array.astype(">c16"),
            array.astype(np.complex64),
            array.real,
            (5 * array.real).astype(np.int8),
            np.broadcast_to(array[0], array.shape),
            array.tolist(),
        ]
        for form in forms:
            field = kind.from_numpy(form)
            assert field.lattice.size == tuple(size)
            np.testing.assert_array_equal(field, np.asarray(form, complex), strict=True)


def test_links_come_back_from_arrays_and_files(links):
    assert Gauge.from_numpy(np.asarray(links)).fingerprint() == links.fingerprint()
    rounded = Gauge.from_numpy(np.asarray(links, np.complex64))
    u = np.asarray(rounded)
    assert np.abs(u @ dagger(u) - np.eye(3)).max() < 1e-14
    links.write("cfg", format="nersc")
    assert Gauge.read("cfg").fingerprint() == links.fingerprint()
    opened = Gauge.hot([4, 4, 4, 4], time_boundary="open")
    assert not np.asarray(opened)[-1, ..., 3, :, :].any()
    assert Gauge.from_numpy(opened).time_boundary == "open"


def test_nothing_that_is_built_on_links_can_go_stale():
    chain = latqcd.Chain(Gauge.hot([4, 4, 4, 4]), beta=5.7)
    array = np.asarray(chain.links)
    quarks = [Quark(on, kappa=0.1, csw=1.0) for on in [chain.links, Gauge.from_numpy(array)]]
    psi = noise((4, 4, 4, 4, 4, 3))
    before = np.asarray(quarks[0].apply(psi))
    array[:] = 0
    chain.update()
    quarks[0].parameters["kappa"] = 0.2
    for quark in quarks:
        np.testing.assert_array_equal(quark.apply(psi), before)
    assert chain.links.plaquette() > quarks[0].links.plaquette() + 0.1
    with pytest.raises(AttributeError):
        quarks[0].links = chain.links


def test_bad_arrays_are_refused(links, quark):
    good = noise((8, 4, 6, 4, 4, 3))
    spoilt = good.copy()
    spoilt[3, 2, 1, 0, 1, 2] = np.nan
    cases = [
        (spoilt, "NaN"),
        (good * 1e-200, "scale it up"),
        (good * np.inf, "NaN or infinity"),
        (good.transpose(3, 2, 1, 0, 4, 5), r"\(8, 4, 6, 4\) on this rank"),
        (good.swapaxes(4, 5), "spin, colour"),
        (good.ravel(), "spin, colour"),
        (good.astype(str), "array of numbers"),
        (None, "NoneType"),
        ([[1], [1, 2]], "no array"),
        (np.ma.masked_invalid(spoilt), "masked"),
        (links, "spin, colour"),
        (Spinor.from_numpy(noise((2, 2, 2, 2, 4, 3))), "two lattices"),
    ]
    for array, cause in cases:
        with pytest.raises(InputError, match=cause):
            quark.solve(array)
    with pytest.raises(InputError, match="not SU"):
        Gauge.from_numpy(1.01 * np.asarray(links))
    with pytest.raises(InputError, match="even"):
        Spinor.from_numpy(noise((2, 2, 2, 3, 4, 3)))
    with pytest.raises(InputError):
        Spinor.from_numpy(noise((2, 2, 2, 0, 4, 3)))
    assert not np.asarray(quark.solve(0 * good)).any()


def test_bad_keywords_get_the_decks_messages(links, quark):
    light, heavy = quark.propagator(), Quark(links, kappa=0.05).propagator()
    loop = []
    loop.append(loop)
    cases = [
        (lambda: Quark(links, kapa=0.1), "did you mean `kappa`"),
        (lambda: Quark(links, kappa=float("nan")), "kappa"),
        (lambda: Quark(links, kappa=0.1, solver={"tolerance": -1}), "tolerance"),
        (lambda: Quark(links, kappa=0.1j), "kappa: .* complex"),
        (lambda: Quark(links, kappa=0.1, twist=loop), "too deep"),
        (lambda: quark.propagator(position=[0, 0, 0, 8]), "outside"),
        (lambda: quark.propagator(position=[0, 0, 0, 2**70]), "position.3"),
        (lambda: quark.propagator(count=2, position="random"), "Quark.propagators"),
        (lambda: latqcd.baryons(light, light, heavy, channels=["xi"]), "two heavier"),
        (lambda: links.flow(step=0.5, time=1.0), "step"),
        (lambda: links.smear(type="stout", steps=1), "rho"),
        (lambda: Gauge.cold([4, 4, 4]), "size"),
        (lambda: Gauge.cold([128, 128, 256, 256]), "use more ranks"),
        (lambda: Gauge.hot([4] * 4, seed=-1), "seed"),
        (lambda: Gauge.read("absent"), "absent"),
        (lambda: latqcd.Chain(links, beta=5.0, algorithm="hmc"), "go together"),
        (lambda: latqcd.init(backend="tpu"), "did you mean"),
    ]
    for call, cause in cases:
        with pytest.raises(InputError, match=cause):
            call()
    with pytest.raises(latqcd.RunError, match="converge"):
        Quark(links, kappa=0.11, solver={"max_iterations": 2}).propagator()
    for call in [lambda: Quark(np.asarray(links), kappa=0.1), Gauge, lambda: pickle.dumps(links)]:
        with pytest.raises(TypeError):
            call()
    assert copy.deepcopy(links).plaquette() == links.plaquette()


def test_numpy_numbers_serve_as_keywords(links, quark):
    same = Quark(links, kappa=np.float64(0.11), csw=np.int8(1), solver={"tolerance": 1e-12})
    np.testing.assert_array_equal(
        same.propagator(position=np.arange(4)), quark.propagator(position=(0, 1, 2, 3))
    )


def test_a_trajectory_conserves_the_energy_and_repeats_itself():
    keys = {"steps": 10, "sea": [{"quark": "l", "flavours": 2}]}
    chains = [
        latqcd.Chain(Gauge.hot([4] * 4), beta=5.0, hmc=keys, quark={"l": {"kappa": 0.1}}, seed=seed)
        for seed in [1, 1, 2]
    ]
    first, again, other = (chain.update() for chain in chains)
    assert first == again != other
    assert 0 < abs(first.delta_h) < 1
    assert chains[0].links.plaquette() == first.plaquette


@pytest.mark.skipif(BACKEND != "cpu", reason="a GPU's fields go to CuPy and PyTorch")
def test_dlpack_gives_a_copy_on_the_host(links):
    np.testing.assert_array_equal(np.from_dlpack(links), links)


@pytest.mark.skipif(BACKEND != "gpu", reason="it needs LATQCD_TEST_BACKEND=gpu")
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_fields_pass_to_and_from_a_gpu_library(library, links, quark):
    xp = pytest.importorskip(library)
    host = (lambda array: array.get()) if library == "cupy" else (lambda a: a.cpu().numpy())
    S = quark.propagator()
    for field in [links, S]:
        array = xp.from_dlpack(field)
        np.testing.assert_array_equal(host(array), field)
        np.testing.assert_array_equal(type(field).from_dlpack(array), field)
    # A slice with gaps, of work that may still be queued.
    for b in [(2 * array)[..., :, 1, :, 2].conj(), array.real[..., :, 1, :, 2]]:
        expected = host(b if library == "cupy" else b.resolve_conj())
        np.testing.assert_array_equal(quark.solve(b), quark.solve(expected))
    with pytest.raises(InputError, match="NaN"):
        quark.solve(b * float("nan"))
