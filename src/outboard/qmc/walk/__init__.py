"""The kernels of VMC and DMC.

An item owns a walker, and every array has the walker as its last axis. So vector lanes and GPU threads are full even
for two electrons, where the benchmark's teams, which spread one walker's electrons over the lanes, would stand idle.
"""
