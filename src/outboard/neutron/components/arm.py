"""Arm: a frame for others to stand in."""

from outboard.neutron.components.site import Site


def setup(site: Site) -> None:
    return None
