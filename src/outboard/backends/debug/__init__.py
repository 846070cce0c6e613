"""The debug device: a kernel's own Python, with machine arithmetic. It is the oracle for every other device."""
