"""McStas's constants, to its digits. k is in 1/Å, E in meV and v in m/s."""

import math

K2V = 629.622368
V2K = 1.58825361e-3
SE2V = 437.393377
VS2E = 5.22703725e-6
FWHM2RMS = 0.424660900144
GRAVITY = 9.81
MIN2RAD = math.pi / (180 * 60)
UNSET = math.nan
