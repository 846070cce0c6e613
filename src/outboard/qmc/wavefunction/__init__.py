"""The trial wave function: orbitals, determinants and Jastrow factors, for VMC, DMC and the benchmark alike."""
