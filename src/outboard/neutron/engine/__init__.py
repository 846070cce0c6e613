"""Carries batches of rays through an instrument."""
