"""Adaptive aggregation multigrid on two levels, for many columns at once.

The low modes of D are locally alike (Lüscher, 2007), so a few smooth vectors, cut into aggregates of sites and into
chiralities (Frommer and others, 2014), nearly span them all. With P those pieces, the coarse operator is P† D P.
"""
