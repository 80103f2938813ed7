"""`[[propagators]]` and `[[saved_links]]`, against a plain reader of LIME files and other programs' files."""

import json
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import command, result, script

import latqcd
from latqcd import Gauge, InputError, Propagator, Quark

KEYS = {"kappa": 0.11, "csw": 1.0, "solver": {"tolerance": 1e-12}}
SOURCE = {"position": [1, 2, 3, 5], "smear": {"width": 1.0, "steps": 3}}
DECK = {
    "gauge": {"file": "cfg"},
    "quark": {"l": KEYS},
    "source": {"a": SOURCE},
    "mesons": [{"quarks": ["l", "l"], "source": "a", "channels": ["pion", "rho_x"]}],
}


def records(path):
    """The type and the payload of each record."""
    data, at = Path(path).read_bytes(), 0
    while at < len(data):
        magic, _, _, length, kind = struct.unpack_from(">IHHQ128s", data, at)
        assert magic == 0x456789AB
        yield kind.rstrip(b"\0").decode(), data[at + 144 : at + 144 + length]
        at += 144 + -(-length // 8) * 8


def checksum(payload, sites, first=0):
    sums, each = [0, 0], len(payload) // sites
    for site in range(sites):
        crc = zlib.crc32(payload[site * each : (site + 1) * each])
        for n, period in enumerate([29, 31]):
            turn = (first + site) % period
            sums[n] ^= (crc << turn | crc >> (32 - turn)) & 0xFFFFFFFF
    return sums


def with_files(**keys):
    return {**DECK, "propagators": [{"quark": "l", "source": "a", **keys}]}


@pytest.mark.parametrize("precision", [32, 64])
@pytest.mark.parametrize("layout", ["scidac", "usqcd"])
def test_a_plain_reader_finds_the_numbers_and_the_checksums(layout, precision, links, quark):
    S = quark.propagator(**SOURCE)
    stated = S.write("file", layout, precision=precision)
    payloads = [payload for kind, payload in records("file") if kind == "scidac-binary-data"]
    sums = [
        re.findall(rb"<sum.>(\w+)<", text) for kind, text in records("file") if "checksum" in kind
    ]
    kind = np.dtype(f">c{precision // 4}")
    site = kind.itemsize * (144 if layout == "scidac" else 12)
    expected = [checksum(payload, len(payload) // site) for payload in payloads]
    assert [[int(word, 16) for word in pair] for pair in sums] == expected
    assert [[int(word, 16) for word in pair.split()] for pair in stated] == expected

    arrays = [np.frombuffer(payload, kind) for payload in payloads]
    if layout == "usqcd":
        # For each spin and colour, the source and the solution.
        source, array = (
            np.reshape(half, (4, 3, -1, 4, 6, 4, 4, 3)).transpose(2, 3, 4, 5, 6, 0, 7, 1)
            for half in [arrays[::2], arrays[1::2]]
        )
        np.testing.assert_array_equal(source, np.asarray(Propagator.source(links, **SOURCE), kind))
    else:
        array = np.reshape(arrays, S.shape)
    np.testing.assert_array_equal(array, np.asarray(S, kind))
    np.testing.assert_array_equal(quark.load("file", **SOURCE), array)
    assert Propagator.read("file").position == S.position


def test_a_source_on_one_slice_has_qios_checksum(quark):
    S, sites = quark.propagator(**SOURCE), 4 * 6 * 4
    S.write("file", "usqcd")
    kinds, payloads = map(list, zip(*records("file")))
    private, source, sums = (
        kinds.index(f"scidac-{k}") for k in ["private-record-xml", "binary-data", "checksum"]
    )
    box = b"2</recordtype><hyperlower>0 0 0 5 </hyperlower><hyperupper>3 5 3 5 </hyperupper>"
    payloads[private] = payloads[private].replace(b"0</recordtype>", box)
    payloads[source] = payloads[source][5 * sites * 192 :][: sites * 192]

    def read(first):
        words = iter(checksum(payloads[source], sites, first))
        payloads[sums] = re.sub(rb"(?<=<sum.>)\w+", lambda _: b"%x" % next(words), payloads[sums])
        with open("file", "wb") as file:
            for kind, payload in zip(kinds, payloads):
                flags = 0x8000 * ("private" in kind) + 0x4000 * (
                    kind in ["scidac-file-xml", "scidac-checksum"]
                )
                file.write(
                    struct.pack(">IHHQ128s", 0x456789AB, 1, flags, len(payload), kind.encode())
                )
                file.write(payload + bytes(-len(payload) % 8))
        return Propagator.read("file")

    np.testing.assert_array_equal(read(5 * sites), S)
    with pytest.raises(InputError, match="checksum"):
        read(4 * sites)


def test_milcs_convention_is_g5_s_g5_over_two_kappa(quark):
    S, g5 = quark.propagator(), latqcd.gamma("g5")
    S.write("file", "usqcd", convention="milc")
    expected = np.einsum("ab,...bcij,cd->...adij", g5, S, g5) / (2 * 0.11)
    payloads = [payload for kind, payload in records("file") if kind == "scidac-binary-data"]
    stored = np.frombuffer(payloads[-1], ">c16").reshape(S.shape[:4] + (4, 3))
    np.testing.assert_allclose(stored, expected[..., :, 3, :, 2], rtol=1e-14)
    np.testing.assert_allclose(Propagator.read("file"), S, rtol=1e-14)
    np.testing.assert_allclose(quark.load("file", convention="milc"), S, rtol=1e-14)
    with pytest.raises(InputError, match='fits with convention = "milc"'):
        quark.load("file")


@pytest.mark.parametrize("layout", ["scidac", "usqcd"])
def test_a_deck_loads_on_any_ranks_what_it_has_saved_on_any(layout, links):
    links.write("cfg")
    latqcd.run(with_files(save=layout))
    (row,) = result("cfg")["propagators"]
    path = f"out/propagators/l/a/cfg.0.{layout}"
    loading = with_files(load=path.replace("cfg", "{name}"))
    script(
        f"""
        latqcd.run({with_files(save=layout)}, run=dict(output="saved"))
        latqcd.run({loading}, run=dict(output="loaded"), lattice=dict(ranks=[2, 1, 1, 2]))
        """,
        4,
    )
    without_dates = [
        [payload for kind, payload in records(file) if "private-record" not in kind]
        for file in [path, path.replace("out", "saved", 1)]
    ]
    assert without_dates[0] == without_dates[1]
    loaded = result("cfg", "loaded")
    assert loaded["mesons"] == result("cfg")["mesons"]
    assert loaded["propagators"][0]["checksums"] == row["checksums"]
    assert [(solve["method"], solve["iterations"]) for solve in loaded["solves"]] == [("file", 0)]


def test_damaged_and_mismatched_files_are_refused(links, quark):
    links.write("cfg")
    for layout in ["scidac", "usqcd"]:
        quark.propagator(**SOURCE).write("file", layout)
        whole = Path("file").read_bytes()
        flipped = bytearray(whole)
        flipped[-5000] ^= 1
        for damaged, cause in [
            (flipped, "checksum"),
            (whole[:-5000], "trunc|ends|short"),
            (b"", ""),
        ]:
            Path("damaged").write_bytes(damaged)
            with pytest.raises(InputError, match=f"damaged.*({cause})"):
                quark.load("damaged", **SOURCE)
    others = [
        (Quark(links, kappa=0.1101, csw=1.0), SOURCE, "misses the Dirac equation"),
        (Quark(Gauge.hot([4, 6, 4, 8]), **KEYS), SOURCE, "misses the Dirac equation"),
        (Quark(Gauge.cold([4, 6, 4, 8]), **KEYS), SOURCE, "misses the Dirac equation"),
        (quark, {"position": SOURCE["position"]}, "another source"),
        (Quark(Gauge.cold([6, 4, 4, 8]), **KEYS), SOURCE, r"\[4, 6, 4, 8\]"),
    ]
    for other, source, cause in others:
        with pytest.raises(InputError, match=cause):
            other.load("file", **source)
    with pytest.raises(InputError, match="propagator"):
        quark.load("cfg")
    with pytest.raises(InputError):
        Gauge.read("file")

    # A deck stores nothing of such a file.
    with pytest.raises(InputError, match="misses the Dirac equation"):
        latqcd.run(with_files(load="file"), quark={"l": {"kappa": 0.12}})
    assert not Path("out/results/cfg.json").exists()
    with pytest.raises(InputError, match="absent"):
        latqcd.run(with_files(load="absent"))


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_files_of_milc_and_chroma(ranks, data):
    script(
        f"""
        import json, os
        os.chdir({data!r})
        for record in json.load(open("expected_structure.json"))["propagators"]:
            S = latqcd.Propagator.read(record["propagator"])
            if record["file"]:
                quark = latqcd.Quark(latqcd.Gauge.read(record["file"]), **record["quark"])
                source = dict(position=record["position"], smear=record["source_smear"])
                S = quark.load(record["propagator"], **source)
                assert np.abs(np.asarray(quark.propagator(**source)) - S).max() < 1e-7
            assert S.checksums == record["checksums"]
            whole = S.lattice.gather(S)
            for value in record["values"]:
                column = whole[tuple(value["site"][::-1])][:, value["spin"], :, value["colour"]]
                expected = np.array(value["re"]) + 1j * np.array(value["im"])
                assert np.abs(column.ravel() - expected).max() <= value["tol"]
        """,
        ranks,
    )


def test_smeared_and_flowed_links_are_saved(links):
    links.write("cfg")
    stout, flow = {"type": "stout", "rho": 0.1, "steps": 2}, {"step": 0.05, "time": 0.2}
    tables = [{"name": "fat", "links": stout}, {"name": "flowed", "flow": flow, "format": "nersc"}]
    latqcd.run({"gauge": {"file": "cfg"}, "saved_links": tables})
    assert Gauge.read("out/links/fat/cfg").fingerprint() == links.smear(**stout).fingerprint()
    flowed = json.loads(command("inspect", "--json", "out/links/flowed/cfg")[0])
    assert (flowed["format"], flowed["plaquette"]) == (
        "nersc",
        links.flow(**flow).links.plaquette(),
    )


def test_a_saved_file_that_is_gone_or_cut_is_made_again(links):
    links.write("cfg")
    fat = {"name": "fat", "links": {"type": "stout", "rho": 0.1}}
    deck = {**with_files(save="scidac"), "saved_links": [fat]}
    latqcd.run(deck)
    Path("out").rename("moved")
    files = [Path("moved/propagators/l/a/cfg.0.scidac"), Path("moved/links/fat/cfg")]
    before = [(file.read_bytes(), file.stat().st_ino) for file in files]
    latqcd.run(deck, run={"output": "moved"})
    assert [(file.read_bytes(), file.stat().st_ino) for file in files] == before
    files[0].write_bytes(before[0][0][:1000])
    files[1].unlink()
    latqcd.run(deck, run={"output": "moved"})
    assert [file.read_bytes() for file in files] == [content for content, _ in before]


def test_the_wrong_tail_of_a_heavy_quark_is_marked():
    quark = Quark(Gauge.hot([2, 2, 2, 32]), kappa=0.05)
    S = quark.propagator(position=[0, 0, 0, 2])
    S.write("whole")
    assert "unresolved_slices" not in quark.load("whole", position=S.position).statistics
    cut = np.asarray(S)
    cut[11:26] = 0
    Propagator.from_numpy(cut, position=S.position).write("cut")
    marked = quark.load("cut", position=S.position).statistics["unresolved_slices"]
    assert set(range(9, 24)) <= set(marked) <= set(range(8, 25))


def test_unverified_files_are_never_shared_and_earn_a_note(links, quark):
    links.write("cfg")
    quark.propagator().write("cfg.file")
    with pytest.raises(InputError, match="put {name}"):
        latqcd.run({**with_files(load="cfg.file", verify=False), "gauge": {"files": "cf?"}})
    latqcd.run(with_files(load="{name}.file", verify=False))
    assert any("misses the Dirac equation" in note for note in latqcd.report("out")["notes"])
