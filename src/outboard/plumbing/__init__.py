"""What every layer and application may share, and that is no part of the kernel language."""
