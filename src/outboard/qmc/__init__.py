"""Quantum Monte Carlo, written in the public kernel language."""
