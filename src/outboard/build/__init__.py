"""Our own use of compilers: identity, flags, probes, host and offload builds, and the cache."""
