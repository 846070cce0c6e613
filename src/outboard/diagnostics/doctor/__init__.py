"""Proving by compile, link and run what each compiler on this machine can offload."""
