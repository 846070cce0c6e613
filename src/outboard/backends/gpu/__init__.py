"""What the devices with memory of their own share: `cuda`, `cuda-emulator` and `omp`."""
