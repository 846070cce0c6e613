"""Watching a running program launch kernels and copy data."""
