"""Devices, arrays, launches and the kernel cache."""
