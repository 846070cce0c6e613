"""The intermediate representation: its nodes, types and operations, and what builds, copies, checks and prints it."""
