"""Progress_bar. The command shows progress by itself, so `percent` and `minutes` have nothing to set."""

from outboard.neutron.components.site import Site, Unsupported


def setup(site: Site, profile: str = "", percent: float = 10, flag_save: float = 0, minutes: float = 0) -> None:
    if profile:
        raise Unsupported("profile")
    if flag_save:
        raise Unsupported("flag_save")
