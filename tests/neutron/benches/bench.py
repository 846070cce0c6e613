"""Instruments that put many components to the test in one run.

A beam in C deals the same rays to McStas and to us. Each ray belongs to one case, and meets only that case's instance.
Probes then bin what has become of it, with a row for each case.
"""

import math
from dataclasses import astuple, dataclass, field

import numpy as np

PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29)
MOST_COUNTED = 6
PROBES = {
    "x": "x limits=[-0.0403 0.0407]",
    "y": "y limits=[-0.0403 0.0407]",
    "z": "z limits=[-0.0403 0.0407]",
    "far": "log radius limits=[-3.01 1.3]",
    "time": "t limits=[-0.00101 0.008]",
    "turn": "hdiv limits=[-183 183.5]",
    "rise": "vy limits=[-2003 2011]",
    "hdiv": "hdiv limits=[-2.03 2.01]",
    "vdiv": "vdiv limits=[-2.03 2.01]",
    "angle": "log abs angle limits=[-2.01 2.3]",
    "wavelength": "lambda limits=[0.51 8.1]",
    "sx": "sx limits=[-1.01 1.1]",
    "sz": "sz limits=[-1.01 1.1]",
    "scattered": "user2 limits=[-0.5 59.5]",
}


@dataclass(frozen=True)
class Beam:
    """Even in each of its ranges, from the plane z = 0. Weights are 0.5 to 1.5, and times 0 to 5 ms."""

    half_width: float = 0.02
    half_angle: float = 1.0
    shortest: float = 1.0
    longest: float = 6.0
    half_rise: float = 1.0


@dataclass(frozen=True)
class Case:
    """`skew` is 1. A case that mentions it must fail the comparison when it is not.

    `AIM` stands for the `target_index` of an Arm at (0.3, 0.1, 1).
    """

    name: str
    component: str
    beam: Beam = field(default_factory=Beam)
    at: tuple = (0, 0, 0.1)
    rotated: tuple = (0, 0, 0)

    @property
    def type(self):
        return self.component.partition("(")[0]


@dataclass(frozen=True)
class Bench:
    name: str
    cases: tuple
    rays_each: int
    files: tuple = ()
    is_exact: bool = True
    is_unconditional: bool = False  # for a bench of one case
    head: str = ""

    @property
    def rays(self):
        return self.rays_each * len(self.cases)

    def row(self, name):
        return [case.name for case in self.cases].index(name)

    @property
    def texts(self):
        return (*self.files, ("Dealer.comp", self._dealer()), (f"{self.name}.instr", self._instrument()))

    def _dealer(self):
        beams = ", ".join("{" + ", ".join(map(str, astuple(case.beam))) + "}" for case in self.cases)
        return f"""DEFINE COMPONENT Dealer SETTING PARAMETERS ()
DECLARE %{{
  long dealt;
%}}
TRACE %{{
  static const double beams[][5] = {{{beams}}}, steps[] = {{{", ".join(repr(math.sqrt(n) % 1) for n in PRIMES)}}};
  int chosen = dealt % {len(self.cases)};
  const double *beam = beams[chosen];
  double u[10], number = dealt++ / {len(self.cases)} + 1;
  for (int k = 0; k < 10; k++) u[k] = 2 * (number * steps[k] - floor(number * steps[k])) - 1;
  double speed = 2 * PI * K2V / (beam[2] + (beam[3] - beam[2]) * (u[4] + 1) / 2);
  double level = DEG2RAD * beam[1] * u[2], rise = DEG2RAD * beam[4] * u[3];
  x = beam[0] * u[0]; y = beam[0] * u[1]; t = 0.0025 * (u[5] + 1); p = 1 + u[6] / 2;
  vx = speed * sin(level) * cos(rise); vy = speed * sin(rise); vz = speed * cos(level) * cos(rise);
  sx = 0.57 * u[7]; sy = 0.57 * u[8]; sz = 0.57 * u[9];
%}}
END
"""

    def _instrument(self):
        count = len(self.cases)
        lines = [
            f"DEFINE INSTRUMENT {self.name}(skew=1)",
            "USERVARS %{\n double lot;\n double events;\n double ux;\n double uy;\n double uz;\n%}" + self.head,
            "TRACE COMPONENT dealer = Dealer() AT (0, 0, 0) ABSOLUTE",
            "EXTEND %{\n lot = chosen; ux = 900 * u[7]; uy = 100 * u[8]; uz = 1500;\n%}",
        ]
        for row, case in enumerate(self.cases):
            component = case.component.replace("AIM", str(count - row))
            when = "" if self.is_unconditional else f"WHEN (lot >= {row} && lot <= {row})"
            lines.append(f"COMPONENT {case.name} = {component} {when}")
            lines.append(f"  AT {case.at} ABSOLUTE ROTATED {case.rotated} ABSOLUTE")
        lines.append("COMPONENT aim = Arm() AT (0.3, 0.1, 1) ABSOLUTE")
        for events in range(1, MOST_COUNTED + 1):
            lines.append(f"COMPONENT count{events} = Arm() WHEN (SCATTERED == {events}) AT (0, 0, 0) ABSOLUTE")
            lines.append(f"EXTEND %{{\n events = {events};\n%}}")
        for name, options in PROBES.items():
            options = f"previous borders {options} bins=60, user1 limits=[-0.5 {count + 0.5}] bins={count + 1}"
            lines.append(f'COMPONENT probe_{name} = Monitor_nD(options="{options}", user1="lot", user2="events")')
            lines.append(f"  WHEN (lot >= 0 && lot <= {count}) AT (0, 0, 0) ABSOLUTE")
        return "\n".join([*lines, "END\n"])


def probed(result, row):
    """Each probe's counts, sums of weights and sums of their squares, for one case."""
    probes = {name: result.monitors[f"probe_{name}"] for name in PROBES}
    return {name: (m.rays[row], m.intensity[row], m.squares[row]) for name, m in probes.items()}


def exact_differences(ours, theirs):
    """Equal rays must fall in equal bins. McStas's files have ten digits."""
    return [
        name
        for name, (rays, intensity, _) in ours.items()
        if not np.array_equal(rays, theirs[name][0]) or not np.allclose(intensity, theirs[name][1], rtol=1e-7, atol=0)
    ]


def _deviations(first, second, first_variance, second_variance):
    """In standard deviations, for the total, and for each bin that holds the worth of 50 rays on either side."""
    parts = (np.append(part, part.sum()) for part in (first, second, first_variance, second_variance))
    first, second, first_variance, second_variance = parts
    full = (first**2 > 50 * first_variance) | (second**2 > 50 * second_variance)
    return (first - second)[full] / np.sqrt(first_variance + second_variance)[full]


def statistical_differences(ours, theirs):
    """Counts and intensities. Among 10⁵ bins, 5.5 σ is passed by chance once in 250 seeds; χ² is held to as much.

    Σp² overstates the variance a little, since both sides start from the same rays and their number is fixed.
    """
    from scipy.stats import chi2

    found = []
    for name, (rays, intensity, squares) in ours.items():
        their_rays, their_intensity, their_squares = theirs[name]
        for z in (
            _deviations(rays, their_rays, rays, their_rays),
            _deviations(intensity, their_intensity, squares, their_squares),
        ):
            if len(z) and (np.abs(z).max() > 5.5 or chi2.sf(z @ z, len(z)) < 1e-6):
                found.append(f"{name}: worst {np.abs(z).max():.1f} σ, χ² {z @ z:.0f} for {len(z)}")
    return found
