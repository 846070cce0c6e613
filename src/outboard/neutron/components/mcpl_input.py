"""MCPL_input: the neutrons of an MCPL file, which may be repeated with small changes."""

from outboard.neutron.components.parts.particles import NO_LIMIT, ParticleFile, Replay, Smear
from outboard.neutron.components.site import Site


def setup(
    site: Site,
    filename: str = "",
    polarisationuse: float = 1,
    verbose: float = 1,
    Emin: float = 0,
    Emax: float = NO_LIMIT,
    repeat_count: int = 1,
    v_smear: float = 0,
    pos_smear: float = 0,
    dir_smear: float = 0,
    preload: int = 0,
) -> Replay:
    if repeat_count < 0:
        raise site.error("its repeat_count cannot be negative.")
    if repeat_count > 1 and not (v_smear or pos_smear or dir_smear):
        site.warn("its file is read only once. To repeat it, give v_smear, pos_smear or dir_smear.")
        repeat_count = 1
    particles = ParticleFile(site, filename, bool(polarisationuse))
    if not particles.count:
        site.warn(f"{particles.path} holds no particles, so every ray is lost.")
    return particles.replay(Emin, Emax, repeat_count or 1, Smear(particles.count, v_smear, pos_smear, dir_smear))
