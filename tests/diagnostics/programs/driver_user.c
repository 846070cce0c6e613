/* Calls the driver as NVIDIA's own cuda.h declares it. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    const char *mode = argv[1], *rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    int (*create_context)(CUcontext *, unsigned, int) = dlsym(RTLD_DEFAULT, "cuCtxCreate_v2"), answer = 42;
    void *arguments[] = {&answer};
    static char host[600];
    CUcontext context;
    CUfunction kernel;
    CUdeviceptr buffer;
    create_context(&context, 0, !strcmp(mode, "bound") ? atoi(rank) : 0);
    cuModuleGetFunction(&kernel, 0, "checked");
    cuMemAlloc(&buffer, sizeof host);
    cuMemcpyHtoD(buffer, host, 100);
    __typeof__(cuLaunchKernel) *launch = cuLaunchKernel;
    if (!strcmp(mode, "looked-up")) { /* as the CUDA runtime does */
        __typeof__(cuGetProcAddress) *find = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
        find("cuGetProcAddress", (void **)&find, CUDA_VERSION, 0, 0);
        find("cuLaunchKernel", (void **)&launch, CUDA_VERSION, 0, 0);
    }
    if (!strcmp(mode, "graph")) cuStreamBeginCapture((CUstream)16, CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (int i = 0; i < atoi(argv[2]); i++)
        launch(kernel, atoi(argv[3]), 1, 1, strcmp(mode, "refused") ? 32 : 2048, 1, 1, 48, (CUstream)16, arguments, 0);
    if (!strcmp(mode, "graph")) {
        CUgraph graph;
        cuStreamEndCapture((CUstream)16, &graph);
        cuGraphLaunch((CUgraphExec)graph, 0);
    }
    if (!strcmp(mode, "forms")) {
        cuLaunchKernelEx(&(CUlaunchConfig){1, 1, 1, 1, 1, 1, 48}, kernel, arguments, 0);
        cuMemcpy((CUdeviceptr)host, buffer, 7);
        cuMemcpy(buffer, buffer + 8, 8);
        cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = host, .WidthInBytes = 10,
                                    .dstMemoryType = CU_MEMORYTYPE_UNIFIED, .dstDevice = buffer, .Height = 3});
        cuMemcpy3D(&(CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = buffer, .WidthInBytes = 10,
                                    .dstMemoryType = CU_MEMORYTYPE_HOST, .dstHost = host, .Height = 5, .Depth = 10});
    }
    return cuMemcpyDtoH(host, buffer, 20);
}
