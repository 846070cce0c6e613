"""What every stage shares: a ray, the tallies and lists that it adds to, and how rays pass to and from C."""
