"""Other people's toolchains and programs: `outboard doctor`, `inspect` and `trace`."""
