"""From a Python syntax tree to IR, by running the tree on values that stand for device values."""
