"""Prints, as JSON, what pyerrors makes of a latqcd output folder.

Usage: pyerrors_reads.py exports FOLDER STEM EXTENT FLOW_TIME SINK/SOURCE...
       pyerrors_reads.py results FOLDER
       pyerrors_reads.py weights FOLDER
"""

import contextlib
import json
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyerrors as pe


def estimate(observable: Any) -> dict[str, float]:
    observable.gamma_method()
    return {"value": observable.value, "error": observable.dvalue}


def samples(observable: Any) -> list[float]:
    """The value on each configuration."""
    (name,) = observable.names
    return list(observable.deltas[name] + observable.r_values[name])


def exports(folder: str, stem: str, extent: str, time: str, *pairs: str) -> Any:
    """The samples in the HDF5 files and in the flow file."""
    hadrons, openqcd, size = pe.input.hadrons, pe.input.openQCD, int(extent)
    mesons = {}
    for pair in pairs:
        names = dict(zip(["gamma_snk", "gamma_src"], pair.split("/"), strict=True))
        path = f"{folder}/hdf5/{stem}"
        parts = [hadrons.read_hd5(path, "e", "meson", names, part=p) for p in ["real", "imag"]]
        mesons[pair] = [[samples(c[t]) for t in range(c.T)] for c in parts]
    first = hadrons.read_meson_hd5(f"{folder}/hdf5", stem, "e")
    charge = openqcd.read_qtop(folder, "flow", math.sqrt(8 * float(time)) / size, L=size)
    flow = {"dtr_read": 1, "xmin": 0, "spatial_extent": size, "fit_range": 1}
    return {
        "mesons": mesons,
        "first": [samples(first[t]) for t in range(first.T)],
        "numbers": list(first[0].idl["e"]),
        "charge": samples(charge),
        "t0": estimate(openqcd.extract_t0(folder, "flow", **flow)),
        "t0_plaquette": estimate(openqcd.extract_t0(folder, "flow", **flow, plaquette=True)),
    }


def results(folder: str) -> Any:
    """An analysis of the result files of chains called NAME.n, whose first meson is a pion."""
    chains: dict[str, list[Any]] = {}
    for path in sorted(Path(folder, "results").iterdir(), key=lambda p: int(p.suffixes[0][1:])):
        chains.setdefault(path.name.split(".")[0], []).append(json.loads(path.read_text()))

    def mean(*keys: str | int) -> Any:
        def pick(value: Any) -> Any:
            for key in keys:
                value = value[key]
            return value

        values = [np.array([pick(result) for result in chain]) for chain in chains.values()]
        return pe.Obs(values, [f"e|{name}" for name in chains])

    example = next(iter(chains.values()))[0]
    times, slices = example["flow"]["t"], example["configuration"]["lattice"][3]
    flow = {t: t * t * mean("flow", "e_clover", k) for k, t in enumerate(times)}
    slope = {
        t: t * (flow[after] - flow[before]) / (after - before)
        for before, t, after in zip(times, times[1:], times[2:], strict=False)
    }
    t0, w0_squared = (
        pe.input.misc.fit_t0({t: value - 0.3 for t, value in curve.items()}, 1)
        for curve in [flow, slope]
    )
    pion = pe.Corr([mean("mesons", 0, "re", t) for t in range(slices)]).symmetric()
    effective = pion.m_eff("cosh")
    return {
        "plaquette": estimate(mean("configuration", "plaquette")),
        "charge": estimate(mean("flow", "q", -1)),
        "t0": estimate(t0),
        "w0": estimate(np.sqrt(w0_squared)),
        "effective": [estimate(effective[t]) for t in range(1, slices // 2)],
    }


def weights(folder: str) -> Any:
    """The product of the exported factors, and the plaquette that they give the chain `cfg`."""
    factors = pe.input.openQCD.read_rwms(folder, "weights", version="2.0", postfix="ms1")
    product = np.prod([samples(factor) for factor in factors], axis=0)
    paths = [Path(folder, "results", f"cfg.{n + 1}.json") for n in range(len(product))]
    values = [json.loads(path.read_text())["configuration"]["plaquette"] for path in paths]
    weight, plaquette = (pe.Obs([np.array(series)], ["e"]) for series in [product, values])
    return {"weights": list(product), "plaquette": estimate(plaquette.reweight(weight))}


if __name__ == "__main__":
    # pyerrors reports its progress on standard output.
    with contextlib.redirect_stdout(sys.stderr):
        command, *arguments = sys.argv[1:]
        found = globals()[command](*arguments)
    print(json.dumps(found))
