"""Solutions of the Dirac equation."""
