"""McStas's constants, to its digits. k is in 1/Å, E in meV and v in m/s."""

import math

K2V = 629.622368
V2K = 1.58825361e-3
SE2V = 437.393377
VS2E = 5.22703725e-6
FWHM2RMS = 0.424660900144
RMS2FWHM = 2.35482004503
HBAR = 1.05457168e-34
MNEUTRON = 1.67492728e-27
GRAVITY = 9.81
NA = 6.02214179e23
MIN2RAD = math.pi / (180 * 60)
UNSET = math.nan
