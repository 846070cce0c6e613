"""VMC, DMC and optimisation: moves, blocks, statistics and files."""
