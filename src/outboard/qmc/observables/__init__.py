"""What a run measures besides the energy."""
