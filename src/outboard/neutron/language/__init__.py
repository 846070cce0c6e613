"""Reads McStas's .instr and .comp files into the types of `model`."""

from outboard.neutron.language.components import read_component
from outboard.neutron.language.instruments import read_instrument
from outboard.neutron.language.shell import refuse_shell

__all__ = ["read_component", "read_instrument", "refuse_shell"]
