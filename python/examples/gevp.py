"""The pion and its first excitation from a matrix of two smearings, with pyerrors and a plot.

python gevp.py    # writes out/gevp, and out/gevp/gevp.png
"""

import matplotlib.pyplot as plt
import numpy as np
import pyerrors

import latqcd

smear = {"width": 1.5, "steps": 10}
latqcd.run(
    {
        "run": {"output": "out/gevp"},
        "lattice": {"size": [4, 4, 4, 16]},
        "gauge": {"start": "cold"},
        "generate": {"beta": 5.5, "thermalize": 50, "separation": 5, "configurations": 40},
        "quark": {"q": {"kappa": 0.14, "solver": {"tolerance": 1e-8}}},
        "source": {"point": {}, "smeared": {"smear": smear}},
        "sink": {"smeared": {"smear": smear}},
        "mesons": [
            {"quarks": ["q", "q"], "source": ["point", "smeared"], "sink": ["point", "smeared"]}
        ],
    }
)

out, ends = latqcd.load("out/gevp"), ["point", "smeared"]
elements = [
    [out.correlator("pion", sink=sink, source=source).to_pyerrors().symmetric() for source in ends]
    for sink in ends
]
matrix = pyerrors.Corr(np.array(elements)).matrix_symmetric()

figure, axes = plt.subplots()
for level, vector in enumerate(matrix.GEVP(t0=1, ts=2, sort=None)):
    effective = matrix.projected(vector).m_eff("cosh")
    effective.gamma_method()
    times = [t for t in range(1, 8 - 4 * level) if effective[t] is not None]
    masses = [effective[t] for t in times]
    values, errors = [m.value for m in masses], [m.dvalue for m in masses]
    axes.errorbar(times, values, errors, fmt="o", label=f"level {level}")
    print(f"level {level}: {masses[-1]} at t = {times[-1]}")

# The report solves the same problem, and fits the levels.
ground = latqcd.report("out/gevp")["gevp"][0]["levels"][0]
print(f"the report's level 0: {ground['value']:.3f} ± {ground['error']:.3f}")
axes.axhspan(ground["value"] - ground["error"], ground["value"] + ground["error"], alpha=0.3)
axes.set(xlabel="t/a", ylabel="effective mass")
axes.legend()
figure.savefig("out/gevp/gevp.png")
