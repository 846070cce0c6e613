"""Lattice QCD: the Wilson-clover operator and its solvers."""
