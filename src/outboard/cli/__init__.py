"""The `outboard` command: one thin module per subcommand."""
