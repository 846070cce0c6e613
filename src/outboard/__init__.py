"""Write a kernel once in Python; run it on any device."""
