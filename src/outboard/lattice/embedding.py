"""Where C programs enter. This module's name is compiled into them."""

from outboard.lattice.capi.session import call

__all__ = ["call"]
