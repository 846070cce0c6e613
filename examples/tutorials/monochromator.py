"""Compile once, run many times: a McStas instrument's spectrum and rocking curve. It draws monochromator.png."""

from importlib.resources import files

import matplotlib.pyplot as plt
import numpy as np

import outboard as ob
from outboard import neutron

print(ob.device().description)
beamline = neutron.Instrument(files(neutron) / "examples/monochromator.instr")

result = beamline.run({"lambda": 4}, rays=3_000_001, seed=1)
assert all(station.native for station in result.stations)
print(f"{result.rays:,} rays through {len(result.stations)} instances in {result.seconds['trace']:.1f} s")

spectrum = result.monitors["spectrum"]
wavelengths = spectrum.axes[0].centres
for order in (1, 2, 3):
    near = abs(wavelengths - 4 / order) < 0.2
    peak = np.average(wavelengths[near], weights=spectrum.intensity[near])
    assert abs(peak - 4 / order) < 0.016  # one bin
    print(f"order {order} is at {peak:.3f} Å")

angles = np.linspace(-3, 3, 13)
points = beamline.scan({"rock": angles}, {"lambda": 4}, rays=1e5, seed=1)
curve = [point.monitors["first_order"] for point in points]
assert abs(np.average(angles, weights=[monitor.I for monitor in curve])) < 0.1

figure, (above, below) = plt.subplots(2, figsize=(5, 4), layout="constrained")
above.plot(wavelengths, spectrum.intensity)
above.set(title="A graphite monochromator, set for 4 Å", xlabel="Wavelength (Å)", ylabel="Neutrons / s")
below.errorbar(angles, [monitor.I for monitor in curve], [monitor.ERR for monitor in curve], marker="o")
below.set(xlabel="Crystal's turn (degrees)", ylabel="Neutrons / s")
figure.savefig("monochromator.png")

# Try: beamline.view({"lambda": 4}).save("beamline.png") draws the instrument and its rays.
