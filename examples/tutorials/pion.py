"""From a gauge field to the critical κ: the pion's squared mass falls with the quark's. It draws pion.png."""

import matplotlib.pyplot as plt
import numpy as np

import outboard as ob
from outboard import lattice

print(ob.device().description)
chain = lattice.generate((16, 8, 8, 8), beta=6.0, sweeps=50, seed=1)
print(f"plaquette {chain.plaquette:.4f} ± {chain.error:.4f}")
assert abs(chain.plaquette - 0.5937) < 0.003  # its known value at this β

kappas, pions = np.array([0.124, 0.127, 0.130]), []
for kappa in kappas:
    dirac = lattice.Dirac(chain.gauge, kappa=kappa, csw=1.769)
    pions.append(found := lattice.pion(dirac, source=(0, 0, 0, 0), tolerance=1e-8))
    assert found.residual < 1e-8
    print(f"κ = {kappa:.3f}: twelve solves by {found.method}, {found.iterations} iterations, {found.seconds:.1f} s")

c = np.array([found.correlator for found in pions])
masses = np.arccosh((c[:, 5] + c[:, 11]) / (2 * c[:, 8])) / 3
line = np.polynomial.Polynomial.fit(1 / kappas, masses**2, 1)
critical = 1 / line.roots()[0]
print(f"critical κ {critical:.4f}")
assert abs(critical - 0.1352) < 0.004  # its known value; small fields scatter by 0.001

figure, (above, below) = plt.subplots(2, figsize=(5, 4), layout="constrained")
for kappa, found in zip(kappas, pions, strict=True):
    above.semilogy(found.correlator, ".-", label=f"κ = {kappa:.3f}")
above.set(title="The pion on a quenched 16×8³ field", xlabel="t / a", ylabel="C(t)")
above.legend(loc="upper center", fontsize="small")
below.plot(*line.linspace(domain=(1 / critical, 1 / kappas[0])), "k--", 1 / kappas, masses**2, "o")
below.set(xlabel="1 / κ", ylabel="(a m)²", ylim=0)
figure.savefig("pion.png")

# Try: add κ = 0.134. That quark is light enough for the solves to switch to multigrid by themselves.
