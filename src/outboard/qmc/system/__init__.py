"""What is simulated: a molecule or a cell as its file gives it, and where its electrons are on a device."""
