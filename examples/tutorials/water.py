"""What a Jastrow factor buys: variational Monte Carlo of water, without one and with one. It draws water.png."""

import matplotlib.pyplot as plt

import outboard as ob
from outboard import qmc

print(ob.device().description)
size = {"walkers": 128, "blocks": 256, "seed": 1}

bare = qmc.vmc(qmc.EXAMPLE, jastrow="none", **size)
assert abs(bare.energy - bare.scf_energy) < 4 * bare.error

correlated = qmc.vmc(qmc.EXAMPLE, jastrow="default", **size)
assert correlated.energy < bare.energy - 0.2
assert correlated.variance < bare.variance / 3

runs = {"no Jastrow": bare, "Jastrow": correlated}
print(f"{'PySCF':12}{bare.scf_energy:.4f} hartree")
for name, run in runs.items():
    seconds = run.seconds["sampling"]
    print(f"{name:12}{run.energy:.4f} ± {run.error:.4f}, variance {run.variance:.2f}, sampled in {seconds:.1f} s")

figure, axes = plt.subplots(figsize=(5, 4), layout="constrained")
for name, run in runs.items():
    axes.plot(run.trace, linewidth=1, label=name)
axes.axhline(bare.scf_energy, color="black", linestyle="--", label="Hartree-Fock")
axes.set(title="Variational Monte Carlo of water", xlabel="Block", ylabel="Energy (hartree)")
figure.legend(loc="outside lower center", ncols=3)
figure.savefig("water.png")

# Try: pass jastrow=qmc.optimize(qmc.EXAMPLE).jastrow, and then call qmc.dmc in place of qmc.vmc.
