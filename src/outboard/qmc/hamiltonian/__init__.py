"""The local energy: kinetic, Coulomb, and the quadrature of pseudopotentials."""
