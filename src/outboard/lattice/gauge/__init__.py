"""Gauge fields, and what is computed from them alone."""
