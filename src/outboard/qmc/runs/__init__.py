"""The host side of VMC, DMC and optimisation: blocks, statistics and files."""
