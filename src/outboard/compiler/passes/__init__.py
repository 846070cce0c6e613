"""Each pass takes IR and returns IR."""
