"""Reading binaries without running them: device images, dependencies, and what is wrong with either."""
