"""The result files of output folders, as arrays."""

from __future__ import annotations

import json
import os
import pathlib
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import InputError
from .fields import Path
from .observable import Observable, Sample

Folders = Path | Iterable[Path]
Row = dict[str, Any]

_OPTIONS = ("skip", "exclude", "numbering", "weight_files", "unweighted")
_HADRONS = ("mesons", "baryons")
_LABELS = ("channel", "quarks", "source", "sink", "momentum")
_THREE_POINT = (
    *("operator", "insertion", "separation", "transfer", "to", "diquark", "links"),
    *_LABELS,
)
_LOOPS = ("operator", "quark", "transfer", "noise", "dilution", "spacing", "links")
# Rows from one position that agree to this are of one source, as in the report.
_ALIKE = 1e-5


def load(*folders: Folders, ensemble: str | None = None, **options: Any) -> Results:
    """The results of one ensemble, from one output folder or several. It is not collective.

    Configurations are sorted into replicas and checked as by the report, with its options `skip`,
    `exclude`, `numbering`, `weight_files` and `unweighted`. pyerrors gets the name `ensemble`, or else
    the first folder's path.
    """
    key = next((key for key in options if key not in _OPTIONS), None)
    if key is not None:
        raise InputError(f"unknown keyword `{key}`; load has {', '.join(_OPTIONS)} and ensemble")
    paths = folders_of(folders)
    listing = json.loads(_native.listing(paths, options))
    doubts = listing["weight_notes"] if listing["chains_agree"] else listing["notes"]
    if doubts:
        warnings.warn("; ".join(doubts), stacklevel=2)
    return Results(listing, ensemble or os.path.realpath(paths[0]))


def folders_of(given: Sequence[Folders]) -> list[Path]:
    """Paths, and lists of them, as one list."""
    lists = ([item] if isinstance(item, (str, os.PathLike)) else item for item in given)
    paths = [path for paths in lists for path in paths]
    if not paths:
        raise InputError("an output folder is needed")
    return paths


def _with_arrays(row: Row) -> Row:
    """A list of floats takes four times the memory."""
    for part in row.keys() & {"re", "im"}:
        row[part] = np.array(row[part], float)
    return row


def _plain(label: Any) -> Any:
    """A label as JSON has it."""
    return np.asarray(label).tolist()


def _listed(items: Iterable[Any]) -> str:
    distinct = list(dict.fromkeys(map(repr, items)))
    return ", ".join(distinct[:12]) + (", ..." if len(distinct) > 12 else "")


class Results:
    """What `load` has read. An `Observable` has the configurations that hold it."""

    notes: list[str]
    """What the report would say is missing or doubtful."""

    def __init__(self, listing: dict[str, Any], ensemble: str) -> None:
        self.notes = listing["notes"]
        self._ensemble = ensemble
        # A configuration has a result in each folder that has measured it.
        self._results: dict[Sample, list[Row]] = {}
        for chain in listing["chains"]:
            numbers = [configuration["number"] for configuration in chain["configurations"]]
            if None in numbers or len(set(numbers)) < len(numbers):
                numbers = list(range(1, len(numbers) + 1))
            for configuration, number in zip(chain["configurations"], numbers):
                texts = (pathlib.Path(path).read_bytes() for path in configuration["files"])
                results = [json.loads(text, object_hook=_with_arrays) for text in texts]
                sample = Sample(
                    configuration["name"], chain["name"], number, configuration["weight"]
                )
                self._results[sample] = results

    @property
    def configurations(self) -> list[str]:
        """Their names, one replica after the other."""
        return [sample.name for sample in self._results]

    @property
    def replicas(self) -> list[str]:
        """Their names."""
        return list(dict.fromkeys(sample.replica for sample in self._results))

    @property
    def correlators(self) -> list[dict[str, Any]]:
        """The labels of each correlator, as keywords for `correlator`."""
        labels = ({key: row[key] for key in _LABELS} for row in self._all_rows(_HADRONS))
        return list({repr(each): each for each in labels}.values())

    def correlator(self, channel: str, **labels: Any) -> Observable:
        """A meson or a baryon as complex [configuration, t], with t from the source's slice on.

        The labels `quarks`, `source`, `sink` and `momentum` are needed where they tell rows apart. The
        sources of a set are averaged, unless `source_index` names one.
        """
        labels = self._choose(_HADRONS, {"channel": channel, **labels}, _LABELS)
        return self._over_sources(f"correlator {channel!r}", _HADRONS, labels, _numbers)

    def three_point(self, operator: str, **labels: Any) -> tuple[Observable, Observable]:
        """A three-point function as [configuration, τ], and C(T) of its `quarks` at the sink's momentum.

        Labels such as `insertion`, `separation`, `channel` and `transfer` are as for `correlator`. For
        a polarised channel, the two-point function is that of the unpolarised nucleon. Their quotient
        is the report's ratio only at zero transfer, and without `to`.
        """
        labels = self._choose(["three_point"], {"operator": operator, **labels}, _THREE_POINT)

        def two_point(row: Row) -> complex:
            return complex(*row["unpolarised" if "unpolarised" in row else "two_point"])

        what = f"three-point function {operator!r}"
        return (
            self._over_sources(what, ["three_point"], labels, _numbers),
            self._over_sources(what, ["three_point"], labels, two_point),
        )

    def loops(self, operator: str, **labels: Any) -> Observable:
        """A quark loop as complex [configuration, t], with the lattice's own t."""
        return self._complex("loops", {"operator": operator, **labels}, _LOOPS)

    def vertex(self, operator: str, **labels: Any) -> Observable:
        """A Green's function of `[[vertices]]` as complex [configuration, 12, 12]."""
        telling = ("quark", "source", "outgoing")
        return self._complex("vertices", {"operator": operator, **labels}, telling)

    def momentum_propagator(self, **labels: Any) -> Observable:
        """S(p) as complex [configuration, 12, 12]."""
        return self._complex("momentum_propagators", labels, ("quark", "source"))

    def distilled(self, channel: str, **labels: Any) -> Observable:
        """A meson of `[distillation]` as complex [configuration, t], averaged over its `time`s."""
        sections = ["distillation.mesons"]
        labels = self._choose(sections, {"channel": channel, **labels}, ("quarks", "momentum"))
        return self._over_sources(f"distilled meson {channel!r}", sections, labels, _numbers)

    def _complex(self, section: str, labels: Row, telling: Sequence[str]) -> Observable:
        labels = self._choose([section], labels, telling)

        def first(results: list[Row]) -> Any:
            return next(map(_numbers, _rows(results, [section], labels)), None)

        return self._collect(section, first, is_correlator=section == "loops")

    def _over_sources(
        self, what: str, sections: Sequence[str], labels: Row, value: Callable[[Row], Any]
    ) -> Observable:
        """The mean of a `value` over the distinct sources of each configuration."""
        every = self._all_results()
        times = {_position(row)[3] for row in _rows(every, sections, labels)}
        if len(times) > 1 and "source_index" not in labels and any(map(_is_bounded, every)):
            raise InputError(
                "time has boundaries, and these sources lie on several slices, so their t cannot be "
                "averaged as it is; take each with source_index=, or with time= if it is distilled, "
                'and its place from table(..., "position")'
            )

        def mean(results: list[Row]) -> Any:
            sources: list[Row] = []
            for row in _rows(results, sections, labels):
                if not any(_is_alike(known, row) for known in sources):
                    sources.append(row)
            return np.mean([value(row) for row in sources], axis=0) if sources else None

        return self._collect(what, mean, is_correlator=value is _numbers)

    def plaquette(self) -> Observable:
        """The mean plaquette of each configuration."""
        return self.observable("plaquette")

    def observable(self, name: str) -> Observable:
        """A number of each `configuration`, such as "plaquette_spatial", "link_trace" or "polyakov"."""

        def value(results: list[Row]) -> Any:
            found = results[0]["configuration"].get(name)
            return complex(*found) if name == "polyakov" else found

        return self._collect(f"number {name!r}", value, choices=self._keys("configuration"))

    def flow(self, name: str = "e_clover") -> Observable:
        """A list of `flow`, such as "e_clover", "q" or "q_slices", as [configuration, flow time, ...].

        It goes as far as the shortest flow.
        """
        times = len(self.flow_times)

        def value(results: list[Row]) -> Any:
            lists = [result["flow"].get(name) for result in results if result.get("flow")]
            return max(lists, key=len)[:times] if lists and isinstance(lists[0], list) else None

        return self._collect(f"flow {name!r}", value, choices=self._keys("flow"))

    @property
    def flow_times(self) -> NDArray[np.float64]:
        """Those of `flow`."""
        flows = (
            [result["flow"]["t"] for result in results if result.get("flow")]
            for results in self._results.values()
        )
        longest = [max(times, key=len) for times in flows if times]
        if not longest:
            raise InputError("the results have no flow")
        return np.array(min(longest, key=len))

    def wilson_loops(self) -> Observable:
        """The largest rectangle of loops that all have, as [configuration, r - 1, t - 1]."""
        loops = {
            id(results): {
                (row["r"], row["t"]): row["value"] for row in _rows(results, ["wilson_loops"], {})
            }
            for results in self._results.values()
        }
        shared = set.intersection(*([set(each) for each in loops.values() if each] or [set()]))
        most_r, most_t = max(shared, key=lambda sides: sides[0] * sides[1], default=(0, 0))

        def value(results: list[Row]) -> Any:
            each = loops[id(results)]
            sides = range(1, most_r + 1), range(1, most_t + 1)
            return [[each[r, t] for t in sides[1]] for r in sides[0]] if each else None

        return self._collect("Wilson loops", value)

    def history(self, name: str = "plaquette") -> Observable:
        """A number of each update of the chains, such as "plaquette", "delta_h" or "accepted".

        The updates take the place of the configurations. Those of thermalisation are among them, and
        none has a weight.
        """
        updates = {}
        for sample, results in self._results.items():
            chain: Row = next((result["chain"] for result in results if result.get("chain")), {})
            if name in ("plaquette", "delta_h", "accepted", "steps") and name in chain:
                for number, value in zip(chain["update"], chain[name]):
                    updates[Sample(sample.name, sample.replica, number)] = value
        if not updates:
            raise InputError(f"the results have no history of {name!r}")
        values = np.array(list(updates.values()), float)
        return Observable(values, list(updates), f"{self._ensemble} updates")

    def table(self, section: str, value: str, **labels: Any) -> Observable:
        """The `value` of one row in any list of the results, such as `table("solves", "iterations")`."""
        labels = self._choose([section], labels, ())

        def found(results: list[Row]) -> Any:
            rows = next(
                filter(None, (_rows([result], [section], labels) for result in results)), []
            )
            if len(rows) > 1:
                keys = [key for key in rows[1] if _plain(rows[0].get(key)) != _plain(rows[1][key])]
                raise InputError(
                    f"several rows of {section} have these labels; they differ in {keys}"
                )
            return rows[0].get(value) if rows else None

        keys = [key for row in self._all_rows([section]) for key in row]
        return self._collect(f"{value!r} in {section}", found, choices=keys)

    def _keys(self, section: str) -> list[str]:
        return [key for result in self._all_results() for key in result.get(section) or ()]

    def _all_results(self) -> list[Row]:
        return [result for results in self._results.values() for result in results]

    def _all_rows(self, sections: Sequence[str]) -> list[Row]:
        return _rows(self._all_results(), sections, {})

    def _choose(self, sections: Sequence[str], labels: Row, telling: Sequence[str]) -> Row:
        """The labels, if some row has them, and if all such rows agree in the `telling` ones."""
        labels = {key: _plain(value) for key, value in labels.items() if value is not None}
        rows = self._all_rows(sections)
        if not rows:
            raise InputError(f"the results have no {' or '.join(sections)}")
        for key, wanted in labels.items():
            have = [_label(row, key) for row in rows]
            if all(label is None for label in have):
                raise InputError(
                    f"unknown label `{key}`; the rows have {_listed(telling or rows[0])}"
                )
            if wanted not in have:
                raise InputError(
                    f"no such row has {key}={wanted!r}; the choices are {_listed(have)}"
                )
            rows = [row for row, label in zip(rows, have) if label == wanted]
        for key in telling:
            if any(row.get(key) != rows[0].get(key) for row in rows):
                choices = _listed(row.get(key) for row in rows)
                raise InputError(
                    f"several rows have these labels; add {key}= with one of {choices}"
                )
        return labels

    def _collect(
        self,
        what: str,
        value: Callable[[list[Row]], Any],
        *,
        choices: Sequence[str] = (),
        is_correlator: bool = False,
    ) -> Observable:
        found = {sample: value(results) for sample, results in self._results.items()}
        found = {sample: each for sample, each in found.items() if each is not None}
        values = np.array(list(found.values()))
        if not found or values.dtype.kind not in "biufc":
            advice = f"; the keys are {_listed(choices)}" if choices else ""
            raise InputError(f"the results have no {what}{advice}")
        return Observable(values, list(found), self._ensemble, is_correlator)

    def __repr__(self) -> str:
        return (
            f"<Results of {len(self._results)} configuration(s) in {len(self.replicas)} replica(s)>"
        )


def _label(row: Row, key: str) -> Any:
    label = row.get(key, 0 if key == "source_index" else None)
    return None if isinstance(label, np.ndarray) else label


def _section(result: Row, name: str) -> Any:
    """A name with a dot is that of a list within an object."""
    outer, _, inner = name.partition(".")
    return result.get(outer, {}).get(inner) if inner else result.get(outer)


def _numbers(row: Row) -> Any:
    return row["re"] + 1j * row["im"]


def _position(row: Row) -> Any:
    return row.get("position") or [0, 0, 0, row["time"]]


def _rows(results: list[Row], sections: Sequence[str], labels: Row) -> list[Row]:
    lists = (_section(result, section) for result in results for section in sections)
    rows = (row for rows in lists for row in ([rows] if isinstance(rows, dict) else rows or ()))
    return [row for row in rows if all(_label(row, key) == labels[key] for key in labels)]


def _is_bounded(result: Row) -> bool:
    """Whether its lattice is open in time, or any quark of its deck has a Dirichlet wall there."""
    is_open = result["configuration"].get("time_boundary") == "open"
    return is_open or re.search(r"boundary = \[[^]]*\b0,?\s*\]", result["run"]["deck"]) is not None


def _is_alike(a: Row, b: Row) -> bool:
    if _position(a) != _position(b):
        return False
    return bool(np.allclose(_numbers(b), _numbers(a), rtol=_ALIKE, atol=0))
