"""MCPL_input_once: the neutrons of an MCPL file, each once."""

from outboard.neutron.components.parts.particles import NO_LIMIT, ParticleFile, Replay, Smear
from outboard.neutron.components.site import Site


def setup(
    site: Site,
    filename: str = "",
    polarisationuse: float = 1,
    Emin: float = 0,
    Emax: float = NO_LIMIT,
    v_smear: float = 0,
    pos_smear: float = 0,
    dir_smear: float = 0,
    always_smear: int = 0,
    preload: int = 0,
    verbose: int = 0,
) -> Replay:
    particles = ParticleFile(site, filename, bool(polarisationuse))
    if not particles.count:
        raise site.error(f"{particles.path} holds no particles. Give it another file.")
    return particles.replay(Emin, Emax, 1, Smear(0 if always_smear else particles.count, v_smear, pos_smear, dir_smear))
