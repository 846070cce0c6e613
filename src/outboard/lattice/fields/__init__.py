"""Spinors, links and clover terms on a device, and their algebra."""
