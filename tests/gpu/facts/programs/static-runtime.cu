/* Launches through the static runtime and through a linked driver symbol, for the interposer. */
#include "common.cuh"

int main()
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    puts("step static runtime, 2 kernels");
    initialize_program();

    puts("step cudaLaunchKernelEx, 1 kernel");
    cudaLaunchConfig_t config = {.gridDim = 1, .blockDim = 1};
    CHECK(cudaLaunchKernelEx(&config, empty_kernel));

    puts("step linked cuLaunchKernel, 1 kernel");
    cudaFunction_t function;
    CHECK(cudaGetFuncBySymbol(&function, (void *)empty_kernel));
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    CHECK(cudaDeviceSynchronize());
}
