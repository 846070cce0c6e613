#include <stdio.h>

__global__ void scale(float *x) { x[threadIdx.x] *= 2; }
extern "C" __global__ void shift(float *x) { x[threadIdx.x] += 1; }

int main() {
    scale<<<1, 1>>>(0);
    puts(cudaGetErrorString(cudaGetLastError()));
}
