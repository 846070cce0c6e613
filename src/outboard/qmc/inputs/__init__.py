"""From a PySCF checkpoint to a trial wave function, on the host."""
