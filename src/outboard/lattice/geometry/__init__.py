"""Sites: their division among ranks, and their order in memory."""
