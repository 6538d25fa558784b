/* Prints each step of the driver's initialization, to order an injected library's output. */
#include <cstdio>
#include <cuda.h>
#include <dlfcn.h>

int main()
{
    puts("dlopen");
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        return 1;
    auto get_address = (decltype(&cuGetProcAddress_v2))dlsym(driver, "cuGetProcAddress_v2");
    decltype(&cuInit) initialize;
    puts("cuGetProcAddress");
    if (get_address("cuInit", (void **)&initialize, CUDA_VERSION, 0, nullptr) != CUDA_SUCCESS)
        return 1;
    puts("cuInit");
    printf("returned %d\n", initialize(0));
}
