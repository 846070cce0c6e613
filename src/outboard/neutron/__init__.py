"""Neutron ray tracing of McStas instruments."""
