"""The functions of NumPy and `math` that are written in the language itself, and so run on every device."""
