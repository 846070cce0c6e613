"""Geometry and physics that several components share."""
