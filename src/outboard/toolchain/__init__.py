"""Other people's compilers and binaries: identity, flags, probes, inspection and tracing."""
