"""`outboard qmc bench`: the workload of miniQMC, on the wave function and quadrature of real runs."""
