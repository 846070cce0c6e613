"""Reads McStas's .instr and .comp files into the types of `model`."""

from outboard.neutron.parse.components import read_component
from outboard.neutron.parse.instruments import read_instrument
from outboard.neutron.parse.shell import refuse_shell

__all__ = ["read_component", "read_instrument", "refuse_shell"]
