"""Translates the C that instances run for each ray into the kernel language.

It starts once INITIALIZE has run, and interprets the C with the program's memory at hand. So whatever is the same for
every ray is worked out: parameters, options, strings and pointers. Functions are inlined, and `&x` disappears with
them. What is left becomes the text of a func, which instances that take the same branches share:

    PROP_Z0;                            def body(ray, memory):
    if (x * x + y * y < radius * radius)    ...
      SCATTER;                              if (v3 * v3 + v4 * v4) < memory.reals[0]:
"""

from outboard.neutron.translate.placing import Placement, place
from outboard.neutron.translate.translation import Part

__all__ = ["Part", "Placement", "place"]
