"""A pion and a rho by einsum, beside latqcd's own contraction.

python pion_by_einsum.py
"""

import numpy as np

import latqcd

chain = latqcd.Chain(latqcd.Gauge.cold([4, 4, 4, 8]), beta=5.7)
for _ in range(20):
    chain.update()
propagator = latqcd.Quark(chain.links, kappa=0.12, csw=1.0).propagator(position=[0, 0, 0, 0])

# On a GPU, cupy.from_dlpack(propagator) and cupy.einsum do the same on the card.
S = np.asarray(propagator)
g5, gx = latqcd.gamma("g5"), latqcd.gamma("gx")

# tr[S S†] and tr[γ₅γ_x S γ_xγ₅ S†], with Greek indices as a, b, c, d and colours as i, j.
pion = np.einsum("tzyxabij,tzyxabij->tzyx", S, S.conj())
rho = np.einsum("ab,tzyxbcij,cd,tzyxadij->tzyx", g5 @ gx, S, gx @ g5, S.conj(), optimize=True)

theirs = latqcd.mesons(propagator, propagator, channels=["pion", "rho_x"])
for channel, density in [("pion", pion), ("rho_x", rho)]:
    correlator = propagator.lattice.slice_sums(density)
    np.testing.assert_allclose(correlator, theirs[channel][0], rtol=1e-10)
    if latqcd.rank() == 0:
        print(channel, correlator.real)
