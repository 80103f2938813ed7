"""Links, quark fields and propagators."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arrays, _native
from ._arrays import Complexes, Reals
from .errors import InputError
from .lattice import Extents, Lattice, of_array

if TYPE_CHECKING:
    from typing_extensions import Self

Path = str | os.PathLike[str]
Size = Sequence[int] | Lattice
_Compiled = _native.Field


class Field:
    """Numbers on a lattice, on the CPU or a GPU. A field never changes.

    `np.asarray` gives a copy of this rank's sites, as complex doubles. `cupy.from_dlpack` and
    `torch.from_dlpack` give one on the field's device. Neither is collective.
    """

    _KIND: ClassVar[str]
    _SITES: ClassVar[tuple[tuple[int, ...], ...]]
    _AXES: ClassVar[str]
    _native: _Compiled

    def __init__(self) -> None:
        raise TypeError(f"make a {type(self).__name__} with from_numpy or another of its methods")

    @classmethod
    def _of(cls, native: _Compiled) -> Self:
        field = object.__new__(cls)
        field._native = native
        return field

    @classmethod
    def _of_array(cls, array: Any, size: Size | None, **keys: Any) -> Self:
        if isinstance(array, Field) and size is None:
            size = array.lattice
        sites = _arrays.numbers(array)
        shape = tuple(sites.shape)
        if shape[4:] not in cls._SITES:
            staggered = "".join(f", or for staggered quarks {site}" for site in cls._SITES[1:])
            raise InputError(
                f"the array has the shape {shape}, but the axes of a {cls.__name__} are t, z, y, x, "
                f"{cls._AXES}, of which the last have the extents {cls._SITES[0]}{staggered}"
            )
        lattice = of_array(shape, size)
        if shape[3::-1] not in (lattice.local, lattice.size):
            whole = f", or {lattice.size[::-1]} on all" if lattice.local != lattice.size else ""
            raise InputError(
                f"the array has the shape {shape}, but its axes begin with t, z, y, x, which are "
                f"{lattice.local[::-1]} on this rank{whole}"
            )
        if shape[3::-1] != lattice.local:
            sites = sites[lattice.box]
        cuda = lattice._native.cuda()
        capsule = _arrays.capsule(sites, None if cuda is None else cuda[1])
        form = (cls._KIND, shape[4:])
        return cls._of(_native.Field.from_array(form, lattice._native, capsule, keys))

    @property
    def lattice(self) -> Lattice:
        """Its sites."""
        return Lattice(self._native.lattice())

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its array."""
        return self.lattice.local[::-1] + tuple(self._native.site_shape())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a field has a layout of its own, so its array is always a copy")
        array = np.empty(self.shape, np.complex128)
        self._native.copy_to(array.__dlpack__())
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        cuda = self._native.lattice().cuda()
        return (_arrays.CPU, 0) if cuda is None else (_arrays.CUDA, cuda[0])

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy is False:
            raise BufferError("a field has a layout of its own, so its array is always a copy")
        device = tuple(dl_device or self.__dlpack_device__())
        if device == (_arrays.CPU, 0):
            return np.asarray(self).__dlpack__()
        if device != self.__dlpack_device__():
            raise BufferError(f"the field lies on the device {self.__dlpack_device__()}")
        # The copy is complete on return, so any stream may use it.
        return self._native.to_device()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a field cannot be pickled; write it to a file, or take np.asarray of it")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.lattice}>"


class Gauge(Field):
    """The links. Their array has the axes t, z, y, x, direction (x, y, z, t), row, column.

    Every method is collective.
    """

    _KIND = "Gauge"
    _SITES = ((4, 3, 3),)
    _AXES = "direction, row, column"

    @classmethod
    def read(cls, path: Path, **keys: Any) -> Gauge:
        """The verified links of a file of any format, with its boundaries.

        The keys are `format` and `reunitarise` of `[gauge]`, and `size` for a file that states none.
        """
        return cls._of(_native.Field.read_gauge(path, keys))

    @classmethod
    def cold(cls, size: Size, *, time_boundary: str = "periodic") -> Gauge:
        """Unit links on a lattice of `size` = [x, y, z, t]."""
        return cls._start(size, None, time_boundary)

    @classmethod
    def hot(cls, size: Size, seed: int = 1, *, time_boundary: str = "periodic") -> Gauge:
        """Random links, the same as those of a deck's hot start without a chain."""
        return cls._start(size, {"seed": seed}, time_boundary)

    @classmethod
    def _start(cls, size: Size, seed: dict[str, int] | None, time_boundary: str) -> Gauge:
        if time_boundary not in ("periodic", "open"):
            raise InputError(f'time_boundary is "periodic" or "open", not {time_boundary!r}')
        lattice = size if isinstance(size, Lattice) else Lattice(size)
        return cls._of(_native.Field.start(lattice._native, seed, time_boundary == "open"))

    @classmethod
    def from_numpy(cls, array: Any, size: Size | None = None) -> Gauge:
        """The links of an array of NumPy, CuPy or PyTorch, with this rank's sites or all.

        They must be in SU(3), but for the time links of the last slice, which are zero on an open
        lattice. `size` is needed on several ranks, unless an earlier field tells the lattice.
        """
        return cls._of_array(array, size)

    from_dlpack = from_numpy

    def write(self, path: Path, format: str = "ildg") -> None:
        """Writes a file, which appears whole or not at all, and replaces any of its name."""
        self._native.write_gauge(path, {"format": format})

    @property
    def time_boundary(self) -> str:
        """Either "periodic" or "open"."""
        return "open" if self._native.is_open() else "periodic"

    def plaquette(self, planes: str = "all") -> float:
        """The mean plaquette over "all", the "spatial" or the "temporal" planes; 1 on unit links."""
        choices = ["all", "spatial", "temporal"]
        if planes not in choices:
            raise InputError(f"planes is one of {choices}, not {planes!r}")
        return self._native.plaquette()[choices.index(planes)]

    def fingerprint(self) -> str:
        """A hash of the links, as in a result file."""
        return self._native.fingerprint()

    def smear(self, **keys: Any) -> Gauge:
        """Smeared links, with the keys of a quark's `links`, such as `type="stout", rho=0.1, steps=3`."""
        return self._of(self._native.smear_links(keys))

    def fix_gauge(self, gauge: str, **keys: Any) -> Fixing:
        """The links in "landau" or "coulomb" gauge, with the keys of `[gauge_fixing]`."""
        links, row = _native.fix_gauge(self._native, {"gauge": gauge, **keys})
        return Fixing(self._of(links), **json.loads(row))

    def flow(self, **keys: Any) -> Flow:
        """The gradient flow, with the keys of `[flow]`, such as `step=0.02, time=1.0`."""
        text, links = self._native.flow(keys)
        history = json.loads(text)
        action = history.pop("action")
        return Flow(
            self._of(links), action, **{key: np.array(rows) for key, rows in history.items()}
        )

    def wilson_loops(self, **keys: Any) -> Reals:
        """The mean loops as [r - 1, t - 1], with the keys of `[wilson_loops]`."""
        return np.array(self._native.wilson_loops(keys))


@dataclass(frozen=True, eq=False)
class Fixing:
    """The `links` in a gauge, and what a result file says of them."""

    links: Gauge
    gauge: str
    functional: float
    theta: float
    iterations: int


@dataclass(frozen=True, eq=False)
class Flow:
    """The `links` at the end of a flow, and what a result file has of its way, at each time `t`."""

    links: Gauge
    action: str
    t: Reals
    e_plaquette: Reals
    e_clover: Reals
    q: Reals
    e_plaquette_slices: Reals
    e_clover_slices: Reals
    q_slices: Reals


class Spinor(Field):
    """A quark field. Its array has the axes t, z, y, x, spin, colour; a staggered one has no spin."""

    _KIND = "Spinor"
    _SITES = ((4, 3), (3,))
    _AXES = "spin, colour"

    @classmethod
    def from_numpy(cls, array: Any, size: Size | None = None) -> Spinor:
        """The field of an array, which is taken as `Gauge.from_numpy` takes it. Collective."""
        return cls._of_array(array, size)

    from_dlpack = from_numpy

    def smear(self, on: Gauge, /, **keys: Any) -> Spinor:
        """The field smeared on these links, with the keys of a source's `smear`. Collective."""
        return self._of(self._native.smear(require(on, Gauge), keys))


class Propagator(Field):
    """Twelve columns from one source, or the three of a staggered quark, which has no spins.

    Its array has the axes t, z, y, x, sink spin, source spin, sink colour, source colour. Its time is the
    lattice's, whereas that of a correlator counts from the source.
    """

    _KIND = "Propagator"
    _SITES = ((4, 4, 3, 3), (3, 3))
    _AXES = "sink spin, source spin, sink colour, source colour"
    _links: Gauge | None = None

    def _on(self, links: Gauge | None) -> Propagator:
        self._links = links
        return self

    @classmethod
    def from_numpy(
        cls,
        array: Any,
        size: Size | None = None,
        *,
        position: Sequence[int] | None = None,
        time_boundary: int | None = None,
    ) -> Propagator:
        """The propagator of an array, which is taken as `Gauge.from_numpy` takes it.

        Contractions count from the `position` of its source, and baryons need the quark's boundary
        factor in time. By default they are the origin and -1. Collective.
        """
        if isinstance(array, Propagator) and position is None and time_boundary is None:
            return array
        return cls._of_array(array, size, position=position, time_boundary=time_boundary)

    from_dlpack = from_numpy

    @classmethod
    def read(
        cls, path: Path, *, position: Sequence[int] | None = None, time_boundary: int | None = None
    ) -> Propagator:
        """The propagator of a file of either layout, checked against its checksums alone.

        latqcd's own files state their position, boundary and convention. Those of other programs are
        taken as `from_numpy` takes an array; `Quark.load` converts and verifies them. Collective.
        """
        keys = {"position": position, "time_boundary": time_boundary}
        return cls._of(_native.Field.read_propagator(path, keys))

    @classmethod
    def source(cls, links: Gauge, /, *, seed: int = 1, **keys: Any) -> Propagator:
        """The twelve columns of a source, with the keys of a `[source]`. Collective."""
        return cls._of(one_source(links, keys, seed).columns(links._native))._on(links)

    def write(self, path: Path, format: str = "scidac", **keys: Any) -> list[str]:
        """Writes a file in the layout "scidac" or "usqcd", and returns its records' checksums.

        The keys are `precision` and `convention` of `[[propagators]]`. The file appears whole or not at
        all, and replaces any of its name. Collective.
        """
        links = None if self._links is None else self._links._native
        return self._native.write_propagator(path, links, {"format": format, **keys})

    def smear(self, on: Gauge | None = None, /, **keys: Any) -> Propagator:
        """The propagator smeared at its sink, with the keys of a sink's `smear`.

        Without links, those that it was solved on serve. Collective.
        """
        links = self._links if on is None else on
        if links is None:
            raise InputError("this propagator does not know its links; call its smear(links, ...)")
        return self._of(self._native.smear(require(links, Gauge), keys))._on(links)

    def momentum_space(self) -> Complexes:
        """S(p) as a 12 x 12 matrix, for a source of the type "momentum". Collective."""
        return _arrays.complexes(_native.momentum_space(self._native), 12, 12)

    @property
    def position(self) -> Extents:
        """Where its source lies, as x, y, z, t."""
        x, y, z, t = self._native.about()[0]
        return x, y, z, t

    @property
    def statistics(self) -> dict[str, Any]:
        """How it was solved, as in a row of a result's `solves`. It is empty for an array's."""
        row: dict[str, Any] = json.loads(self._native.about()[1])
        return row if row["method"] else {}

    @property
    def checksums(self) -> list[str]:
        """Those of the records of the file that it was read from."""
        return self._native.about()[2]


def require(field: object, kind: type[Field]) -> _native.Field:
    """The compiled half of a field of this kind."""
    if not isinstance(field, kind):
        raise TypeError(
            f"a {kind.__name__} is needed, but this is of type {type(field).__name__}; "
            f"{kind.__name__}.from_numpy makes one of an array"
        )
    return field._native


def one_source(links: Gauge, keys: dict[str, Any], seed: int) -> _native.Source:
    """The source of a table that is no set."""
    sources = _native.Source.place(require(links, Gauge), keys, {"seed": seed})
    if len(sources) > 1:
        raise InputError("count: a set has several sources; Quark.propagators solves for each")
    return sources[0]
