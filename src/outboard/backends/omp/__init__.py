"""The `omp` device: OpenMP target offload."""
