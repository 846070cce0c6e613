"""The passes that cut a kernel into launches, and map each onto a GPU's threads."""
