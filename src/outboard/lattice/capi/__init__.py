"""The C interface."""
