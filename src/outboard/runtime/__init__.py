"""The device protocol, arrays, kernels and launches, tuning, profiles and ranks."""
