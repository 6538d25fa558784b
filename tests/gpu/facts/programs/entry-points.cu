/* Prints which exported symbol cuGetProcAddress returns for each version and flag. */
#include "common.cuh"
#include <dlfcn.h>

static std::string get_symbol_name(void *address)
{
    Dl_info info;
    if (!address)
        return "none";
    return dladdr(address, &info) && info.dli_saddr == address ? info.dli_sname : "unexported";
}

static std::string list_versions(const char *name, cuuint64_t flags)
{
    int driver_version;
    CHECK(cuDriverGetVersion(&driver_version));
    std::string versions;
    void *previous = nullptr;
    for (int version = 2000; version <= driver_version; version += 10) {
        void *address = nullptr;
        cuGetProcAddress(name, &address, version, flags, nullptr);
        if (address != previous)
            versions += " " + std::to_string(version) + "=" + get_symbol_name(address);
        previous = address;
    }
    return versions;
}

int main()
{
    void *before_init, *after_init;
    CHECK(cuGetProcAddress("cuLaunchKernel", &before_init, CUDA_VERSION, 0, nullptr));
    initialize_program();
    CHECK(cuGetProcAddress("cuLaunchKernel", &after_init, CUDA_VERSION, 0, nullptr));
    printf("same pointer before and after cuInit: %d\n", before_init == after_init);
    for (const char *name :
         {"cuGetProcAddress", "cuLaunchKernel", "cuLaunchKernelEx", "cuGraphLaunch",
          "cuGraphInstantiate", "cuStreamWriteValue32", "cuStreamSynchronize", "cuCtxSynchronize",
          "cuEventSynchronize", "cuEventRecord", "cuMemcpyDtoH", "cuStreamGetCaptureInfo",
          "cuStreamGetId", "cuFuncGetName", "cuKernelGetName"})
        printf("%s: legacy%s; per-thread%s\n", name,
               list_versions(name, CU_GET_PROC_ADDRESS_LEGACY_STREAM).c_str(),
               list_versions(name, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM).c_str());
    void *address = nullptr;
    printf("version newer than the driver: %s\n",
           get_error_name(cuGetProcAddress("cuLaunchKernel", &address, 99000, 0, nullptr)));
    CUresult result = cuGetProcAddress("cuLaunchKernel_ptsz", &address, CUDA_VERSION, 0, nullptr);
    printf("name with a suffix: %s, %s\n", get_error_name(result),
           get_symbol_name(address).c_str());
}
