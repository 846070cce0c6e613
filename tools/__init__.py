"""What makes the manual: its reference, its gallery and its site."""
