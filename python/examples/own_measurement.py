"""A measurement of one's own on any ranks: the pion's mean squared radius on each time slice.

mpirun -n 4 python own_measurement.py [GAUGE_FILE...]

Every rank makes every call of latqcd. NumPy then works on the rank's own sites, and `slice_sums` adds
the ranks up, to the same bits on any number of them.
"""

import sys
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import latqcd


def configurations() -> Iterator[latqcd.Gauge]:
    """Those on the command line, or else two of a small quenched chain."""
    yield from map(latqcd.Gauge.read, sys.argv[1:])
    if not sys.argv[1:]:
        chain = latqcd.Chain(latqcd.Gauge.cold([4, 4, 4, 8]), beta=5.7)
        for update in range(1, 21):
            chain.update()
            if update % 10 == 0:
                yield chain.links


def squared_radius(propagator: latqcd.Propagator) -> NDArray[np.float64]:
    """⟨r²⟩ of the density tr[S S†] about the source, from the source's slice on."""
    lattice = propagator.lattice
    S = np.asarray(propagator)
    density = (S.real**2 + S.imag**2).sum(axis=(4, 5, 6, 7))
    square = np.zeros(density.shape)
    for x, source, extent in zip(lattice.coordinates(), propagator.position, lattice.size[:3]):
        square += np.minimum((x - source) % extent, (source - x) % extent) ** 2
    radius: NDArray[np.float64] = lattice.slice_sums(square * density) / lattice.slice_sums(density)
    return np.roll(radius, -propagator.position[3])


for links in configurations():
    quark = latqcd.Quark(links, kappa=0.12, csw=1.0)
    radii = [squared_radius(S) for S in quark.propagators(count=2, position="random")]
    plaquette = links.plaquette()
    if latqcd.rank() == 0:
        print(f"plaquette {plaquette:.6f}, r² =", np.mean(radii, axis=0).tolist())
