"""The `cpu` device: vector code on a pool of threads."""
