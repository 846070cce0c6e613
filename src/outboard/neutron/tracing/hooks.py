"""What the tracer needs of a WHEN or an EXTEND in the kernel language.

`translation.when(code, scope)` and `translation.extend(block, scope)` return a `Hook`, or raise `site.Unsupported`
with the reason, and then the instance runs as C.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from outboard.neutron.model import Code

FIRST_DRAW = 2**31  # of `Ray.random` in an EXTEND; the component has the draws below. A WHEN's start at 3 * 2**30.


@dataclass(frozen=True)
class Scope:
    """The names that per-ray code may use."""

    parameters: Mapping[str, str]  # the instrument's, with their kinds
    declared: frozenset[str]  # by DECLARE. Nothing that runs natively is coupled to per-ray code that writes one.
    variables: Mapping[str, tuple[int, str]]  # the plain USERVARS: row and C type
    hidden: frozenset[str] = frozenset()  # names that the component may define, which an EXTEND would see instead


@dataclass(frozen=True)
class Hook:
    """`function(ray, values)` is an `@ob.func` that returns a bool for a WHEN, and the ray for an EXTEND.

    `values` is a tuple of floats: the `constants`, evaluated once by the host program. Hooks that differ only in their
    constants have the very same function, and so share a kernel. A WHEN that does not depend on the ray has no
    function, and one constant. An EXTEND is called only for a ray that is not absorbed.
    """

    function: Callable[..., Any] | None
    constants: tuple[Code, ...]
    sets_spin: bool = False
