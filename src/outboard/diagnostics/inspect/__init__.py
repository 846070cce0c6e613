"""Saying what a binary offloads, and why it would not run on a GPU."""
