"""Finding compilers, and proving by compile, link and run what each can offload."""
