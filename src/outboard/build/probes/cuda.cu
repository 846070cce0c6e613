// Does a CUDA kernel run, and is its answer right?
#include <stdio.h>

__global__ void add_indices(int *total) { atomicAdd(total, blockIdx.x * blockDim.x + threadIdx.x); }

int main() {
    int total = 0, *on_device = 0;
    cudaError_t error = cudaMalloc(&on_device, sizeof total);
    if (!error) error = cudaMemset(on_device, 0, sizeof total);
    if (!error) {
        add_indices<<<8, 125>>>(on_device);
        error = cudaGetLastError();
    }
    if (!error) error = cudaMemcpy(&total, on_device, sizeof total, cudaMemcpyDeviceToHost);
    if (error) printf("%s\n", cudaGetErrorString(error));
    printf("outboard-probe device=%d right=%d\n", !error, total == 499500);
    return 0;
}
