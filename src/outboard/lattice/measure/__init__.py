"""Correlators, timings and self-checks."""
