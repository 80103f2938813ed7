"""The report's derived numbers once more, from `latqcd.load` with pyerrors' own fits."""

import functools

import autograd.numpy as anp
import numpy as np
import pyerrors as pe

LABELS = ["quarks", "source", "sink", "channel", "momentum"]
HBAR_C = 197.3269804


def fit(x, y, function, guess, correlated):
    for each in y:
        each.gamma_method()
    keys = {"correlated_fit": correlated, "initial_guess": guess, "silent": True}
    return pe.least_squares(np.array(x, float), y, function, **keys).fit_parameters


def line(x, y):
    return fit(x, y, lambda p, x: p[0] + p[1] * x, [1.0, 1.0], False)


class Analysis:
    """Of the report's entries it takes only the labels, and the windows that the options chose."""

    def __init__(self, out, report, bare_masses):
        self.out, self.report, self.bare_masses = out, report, bare_masses
        self.options, self.size = report["options"], report["lattice"]
        self.stored = functools.cache(lambda labels: out.correlator(**dict(labels)))
        kinds = ["averaged_masses", "masses", "backward_masses"]
        self.entries = [entry for kind in kinds for entry in report[kind] if "value" in entry]

    def entry(self, like, **changes):
        wanted = {**like, **changes}
        labels = [*LABELS, "backward"]
        return next(e for e in self.entries if all(e.get(k) == wanted.get(k) for k in labels))

    def correlator(self, entry, **changes):
        """The mean of the entry's members. A meson is folded."""
        rows = []
        for member in entry.get("averaged", [entry]):
            labels = {**{key: member[key] for key in LABELS}, **changes}
            if member.get("backward"):
                channel = labels["channel"].removesuffix("_negative")
                labels["channel"] = channel + "_negative" * (channel == labels["channel"])
            frozen = ((k, tuple(v) if isinstance(v, list) else v) for k, v in labels.items())
            stored = self.stored(tuple(frozen))
            forward = stored.values.real
            backward = np.roll(forward[:, ::-1], 1, axis=1)
            if len(labels["quarks"]) == 3:
                rows.append(-backward if member.get("backward") else forward)
            else:
                rows.append((forward + backward * (-1 if labels["channel"] == "a4p" else 1)) / 2)
        return type(stored)(np.mean(rows, axis=0), stored.samples, "E", True).to_pyerrors()

    def state(self, entry, correlator=None):
        """The mass and the amplitude."""
        correlator = correlator or self.correlator(entry)
        times, image = range(entry["window"][0], entry["window"][1] + 1), len(entry["quarks"]) == 2

        def logarithm(p, t):
            return p[1] + anp.log(anp.exp(-p[0] * t) + image * anp.exp(-p[0] * (self.size[3] - t)))

        sign = np.sign(correlator[times[0]].value)
        logarithms = [np.log(sign * correlator[t]) for t in times]
        mass, amplitude = fit(times, logarithms, logarithm, [1.0, 0.0], True)
        return mass, sign * np.exp(amplitude)

    def constant(self, entry, values):
        times = range(entry["window"][0], entry["window"][1] + 1)
        return fit(times, [values[t] for t in times], lambda p, t: p[0] + 0 * t, [0.1], True)[0]

    def mass(self, entry):
        if not entry["channel"].startswith("pcac"):
            return self.state(entry)[0]
        axial, pion = (self.correlator(entry, channel=channel) for channel in ["a4p", "pion"])
        c_a = self.options["c_a"] if entry["channel"] == "pcac_improved" else 0.0
        return self.constant(entry, (axial.deriv() + c_a * pion.second_deriv()) / (2 * pion))

    def decay_constant(self, entry):
        mass, amplitude = self.state(entry)
        if entry["source"] != "local":
            smeared = self.correlator(self.entry(entry, sink="smeared"))
            amplitude *= self.constant(entry, self.correlator(entry) / smeared)
        root = np.sqrt(2 * abs(amplitude) / mass)
        if entry["channel"] != "pion":
            return self.options["z_v"] * root
        quark = self.mass(self.entry(entry, channel="pcac_improved"))
        return self.options["z_a"] * 2 * quark * root / np.sinh(mass)

    @functools.cached_property
    def spacing(self):
        times = self.out.flow_times
        curve = times**2 * self.out.flow("e_clover").to_pyerrors()
        after = next(n for n, point in enumerate(curve) if point.value > 0.3)
        near = slice(after - 2, after + 2)
        parabola = fit(
            times[near],
            list(curve[near]),
            lambda p, t: p[0] + p[1] * t + p[2] * t**2,
            [0, 0, 0],
            False,
        )
        t0 = pe.find_root(parabola, lambda t, p: p[0] + p[1] * t + p[2] * t**2 - 0.3, times[after])
        return self.options["sqrt_t0_fm"] / np.sqrt(t0)

    def in_both_units(self, name, energy, ours):
        yield name, energy, ours
        yield f"{name} in MeV", energy * HBAR_C / self.spacing, ours["mev"]

    def pairs(self):
        """Each number's name, pyerrors' value, and the report's."""
        for part in [self.hadrons, self.slopes, self.levels, self.potential, self.susceptibilities]:
            yield from part()

    def hadrons(self):
        masses = {}
        for hadron in (hadron for hadron in self.report["hadrons"] if hadron["mass"]):
            entry, name = self.entry(hadron), (hadron["hadron"], *hadron["quarks"])
            masses[name] = self.mass(entry)
            yield from self.in_both_units(f"mass {name}", masses[name], hadron["mass"])
            if "amplitude" in entry:
                yield f"amplitude {name}", self.state(entry)[1], entry["amplitude"]
        for ours in self.report["splittings"]:
            a, b = ((hadron, *quarks) for hadron, quarks in zip(ours["hadrons"], ours["quarks"]))
            yield from self.in_both_units(f"splitting {a} {b}", masses[a] - masses[b], ours)
        for ours in self.report["decay_constants"]:
            name = f"decay_constant {[ours[key] for key in LABELS]}"
            yield from self.in_both_units(name, self.decay_constant(self.entry(ours)), ours)

    def slopes(self):
        for ours in self.report["critical_kappa"]:
            power = 2 if ours["from"] == "pion_squared" else 1
            points = [self.mass(self.entry(key)) ** power for key in ours["correlators"]]
            offset, slope = line([self.bare_masses[quark] for quark in ours["quarks"]], points)
            yield f"critical_kappa {ours['from']}", 0.5 / (4 - offset / slope), ours
        for ours in (ours for ours in self.report["dispersion"] if ours["channel"] == "pion"):
            entries = [self.entry(ours, momentum=p) for p in [[0, 0, 0], [1, 0, 0], [1, 1, 0]]]
            squares = (2 * np.pi / self.size[0]) ** 2 * np.arange(3)
            slope = line(squares, [self.mass(entry) ** 2 for entry in entries])[1]
            yield f"dispersion {[ours[key] for key in LABELS]}", slope, ours["c_squared"]

    def levels(self):
        for ours in self.report["gevp"]:
            if (ours["channel"], ours["momentum"]) == ("pion", [0, 0, 0]):
                elements = [
                    [
                        self.correlator({**ours, "source": source, "sink": sink})
                        for source in ours["sources"]
                    ]
                    for sink in ours["sinks"]
                ]
                matrix = pe.Corr(np.array(elements)).matrix_symmetric()
                vectors = matrix.GEVP(ours["t0"], ts=ours["t"], sort=None)
                for vector, level in zip(vectors, ours["levels"], strict=True):
                    mass = self.state(level, matrix.projected(vector))[0]
                    yield f"gevp {ours['quarks']} {level['sink']}", mass, level

    def potential(self):
        ours, loops = self.report["potential"], self.out.wilson_loops().to_pyerrors()
        first, last = self.options["potential"]["window"]
        times, energies = range(first, last + 1), {}
        for point in ours["points"]:
            logarithms = [np.log(loops[point["r"] - 1, t - 1]) for t in times]
            energies[point["r"]] = fit(
                times, logarithms, lambda p, t: p[1] - p[0] * t, [1, 0], True
            )[0]
            yield f"potential {point['r']}", energies[point["r"]], point

        # The lattice's Coulomb potential, as the Green function on a large periodic box.
        side = 96
        modes = sum(np.ix_(*[4 * np.sin(np.pi * np.arange(side) / side) ** 2] * 3))
        modes[0, 0, 0] = np.inf
        r = np.arange(ours["range"][0], ours["range"][1] + 1)
        coulomb = 4 * np.pi * (np.fft.ifftn(1 / modes).real[r, 0, 0] - r**2 / (6 * side**3))
        points = [energies[each] for each in r]
        _, e, tension = fit(
            [coulomb, r], points, lambda p, x: p[0] - p[1] * x[0] + p[2] * x[1], [0, 0, 0], False
        )
        r0 = np.sqrt((1.65 - e) / tension)
        yield "string_tension", tension, ours["string_tension"]
        yield "r0", r0, ours["r0"]
        yield "r0 in fm", r0 * self.spacing, self.report["physical"]["r0_fm"]

    def susceptibilities(self):
        def mean(observable, values):
            return type(observable)(values, observable.samples, "E").to_pyerrors()

        charge, loop = self.out.flow("q"), self.out.observable("polyakov")
        chi = mean(charge, charge[:, -1] ** 2) / np.prod(self.size)
        variance = mean(loop, abs(loop.values) ** 2) - mean(loop, abs(loop.values)) ** 2
        report, physical = self.report, self.report["physical"]
        yield "topological", chi, report["topological_susceptibility"]
        root = chi**0.25 * HBAR_C / self.spacing
        yield "topological in MeV", root, physical["topological_susceptibility_mev"]
        yield "polyakov", np.prod(self.size[:3]) * variance, report["polyakov_susceptibility"]
        yield "spacing", self.spacing, physical["spacing_fm"]
