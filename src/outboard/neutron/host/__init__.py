"""The C of an instrument and its components, compiled by the system's compiler and run in a child process."""

from outboard.neutron.host.classes import has_parallel_form, touches_rays, unusual_word, uses_own_names
from outboard.neutron.host.coupling import couplings, passed_on, pins, together
from outboard.neutron.host.layout import declared_names, user_variables
from outboard.neutron.host.program import Program, Run
from outboard.neutron.host.shares import Indivisible

__all__ = [
    "Indivisible",
    "Program",
    "Run",
    "couplings",
    "declared_names",
    "together",
    "has_parallel_form",
    "passed_on",
    "pins",
    "touches_rays",
    "unusual_word",
    "uses_own_names",
    "user_variables",
]
