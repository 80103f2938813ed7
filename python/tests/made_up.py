"""Results with a known spectrum and correlated noise, in the files of `paper.toml` on a larger lattice."""

import json
import re
from pathlib import Path

import numpy as np
from support import result

import latqcd

DECK = Path(__file__).with_name("paper.toml")
SPACE, TIME = 16, 32
BARE_MASSES = {"l": 0.5 / 0.136 - 4, "s": 0.5 / 0.133 - 4, "c": 0.5 / 0.130 - 4}
CRITICAL_KAPPA, GAP, T0, COULOMB, TENSION = 0.143, 1.1, 1.05, 0.26, 0.12
# Of each end, the overlaps with the two states.
OVERLAPS = {"local": (0.3, 0.6), "point": (0.3, 0.6), "smeared": (0.2, -0.05)}
SPIN = {"pion": 0, "a4p": 0, "rho": 0.2, "delta": 0.25, "omega": 0.25, "lambda": -0.03}


def quark_mass(name):
    return 0.8 * (BARE_MASSES[name] - 0.5 / CRITICAL_KAPPA + 4)


def mass(channel, quarks):
    plain = np.sqrt(2 * quark_mass(quarks[0]))
    if len(quarks) == 3:
        plain = 0.6 + sum(map(quark_mass, quarks)) + 0.3 * channel.endswith("negative")
    return plain + SPIN.get(channel.split("_")[0], 0)


def correlator(row):
    channel, quarks, t = row["channel"], row["quarks"], np.arange(TIME)
    square = sum((2 * np.pi * n / SPACE) ** 2 for n in row["momentum"])
    total = np.zeros(TIME)
    for level in range(2):
        factor = OVERLAPS[row["source"]][level] * OVERLAPS[row["sink"]][level]
        ahead = behind = np.sqrt((mass(channel, quarks) + level * GAP) ** 2 + square)
        sign = 1
        if channel == "a4p":
            factor, sign = factor * -2 * quark_mass(quarks[0]) / np.sinh(ahead), -1
        if len(quarks) == 3:
            behind, sign = ahead + (-0.3 if channel.endswith("negative") else 0.3), -1
        total += factor * (np.exp(-ahead * t) + sign * np.exp(-behind * (TIME - t)))
    return total


def write(folder, configurations):
    tiny = {"lattice": {"size": [4, 4, 4, 8]}, "generate": {"thermalize": 2, "configurations": 1}}
    latqcd.run(DECK, run={"output": "template"}, **tiny)
    stored, random = result("cfg.1", "template"), np.random.default_rng(1)
    stored["run"]["deck"] = re.sub(
        r"size = \[[^]]*\]", f"size = {[SPACE] * 3 + [TIME]}", stored["run"]["deck"]
    )
    rows, times = stored["mesons"] + stored["baryons"], np.array(stored["flow"]["t"])
    means, distances = (
        np.array([correlator(row) for row in rows]),
        np.minimum(np.arange(TIME), TIME - np.arange(TIME)),
    )
    Path(folder, "results").mkdir(parents=True)
    slow = random.normal(size=4)
    for number in range(1, configurations + 1):
        # Slow modes move the amplitudes, the masses, the scale and the charge.
        slow = 0.4 * slow + np.sqrt(1 - 0.4**2) * random.normal(size=4)
        own = (
            0.01 * random.normal(size=means.shape)
            + 0.002 * random.normal(size=(len(rows), 1)) * distances
        )
        for row, values in zip(
            rows, means * (1 + 0.05 * slow[0] + 0.004 * slow[1] * distances + own)
        ):
            row["re"], row["im"] = [float(f"{value:.6e}") for value in values], [0] * TIME
        scale = 1 + 0.1 * slow[2] + 0.05 * slow[1]
        stored["flow"]["e_clover"] = (scale * 0.3 / T0 / np.maximum(times, 0.1)).tolist()
        stored["flow"]["q"] = [round(3 * slow[3])] * len(times)
        for key, sites in [("e_clover", SPACE**3), ("e_plaquette", SPACE**3), ("q", 1 / TIME)]:
            stored["flow"][f"{key}_slices"] = [[sites * x] * TIME for x in stored["flow"][key]]
        stored["wilson_loops"] = [
            {"r": r, "t": t, "value": np.exp(-t * (0.6 - COULOMB / r + TENSION * r)) * noise}
            for r in range(1, 7)
            for t in range(1, 6)
            for noise in [1 + 0.002 * r * t * (slow[1] + random.normal())]
        ]
        stored["configuration"].update(
            name=f"cfg.{number}",
            number=number,
            lattice=[SPACE] * 3 + [TIME],
            fingerprint=random.bytes(32).hex(),
            plaquette=0.55 + 0.001 * slow[2],
            link_trace=0.01 * random.normal(),
            polyakov=(0.01 * random.normal(size=2)).tolist(),
        )
        stored.pop("chain", None)
        Path(folder, "results", f"cfg.{number}.json").write_text(json.dumps(stored))
