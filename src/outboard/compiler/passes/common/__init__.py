"""The passes that every device runs."""
