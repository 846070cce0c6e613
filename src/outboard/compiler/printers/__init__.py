"""Printers spell IR as text. They decide nothing."""
