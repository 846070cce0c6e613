"""Turns the model of an instrument into a run: its values, and how each instance is to be traced."""
