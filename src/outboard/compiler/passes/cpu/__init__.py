"""The passes that map a kernel onto threads and vector registers."""
