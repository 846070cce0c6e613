"""What passes know about a kernel. An analysis changes nothing."""
