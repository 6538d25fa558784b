/* A preloaded dlsym that prints driver lookups and launches. It declares the driver's few types
 * itself, so that it builds and lints without the toolkit. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef void *LookupFunction(void *library, const char *name);
typedef int NameFunction(const char **name, void *handle);
typedef int AddressFunction(const char *name, void **address, int version, uint64_t flags,
                            void *status);
typedef int LaunchFunction(void *handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                           unsigned block_x, unsigned block_y, unsigned block_z,
                           unsigned shared_size, void *stream, void **parameters, void **extra);
typedef int LaunchExFunction(const void *config, void *handle, void **parameters, void **extra);

static void *driver;

static LookupFunction *get_real_dlsym(void)
{
    static LookupFunction *real_dlsym;
    if (!real_dlsym)
        real_dlsym = (LookupFunction *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return real_dlsym;
}

static void *find_driver_symbol(const char *name)
{
    if (!driver)
        driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return driver ? get_real_dlsym()(driver, name) : NULL;
}

static const char *get_module_name(const void *address)
{
    Dl_info info;
    return dladdr(address, &info) ? basename(info.dli_fname) : "unknown";
}

static void report_launch(const char *call, void *handle, const void *caller)
{
    const char *name;
    int function_result = ((NameFunction *)find_driver_symbol("cuFuncGetName"))(&name, handle);
    int kernel_result = ((NameFunction *)find_driver_symbol("cuKernelGetName"))(&name, handle);
    dprintf(1, "launch %s from %s (cuFuncGetName %d, cuKernelGetName %d)\n", call,
            get_module_name(caller), function_result, kernel_result);
}

#define DEFINE_LAUNCH_WRAPPERS(suffix)                                                             \
    static int wrap_launch##suffix(void *handle, unsigned grid_x, unsigned grid_y,                 \
                                   unsigned grid_z, unsigned block_x, unsigned block_y,            \
                                   unsigned block_z, unsigned shared_size, void *stream,           \
                                   void **parameters, void **extra)                                \
    {                                                                                              \
        report_launch("cuLaunchKernel" #suffix, handle, __builtin_return_address(0));              \
        return ((LaunchFunction *)find_driver_symbol("cuLaunchKernel" #suffix))(                   \
            handle, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_size, stream,        \
            parameters, extra);                                                                    \
    }                                                                                              \
    static int wrap_launch_ex##suffix(const void *config, void *handle, void **parameters,         \
                                      void **extra)                                                \
    {                                                                                              \
        report_launch("cuLaunchKernelEx" #suffix, handle, __builtin_return_address(0));            \
        return ((LaunchExFunction *)find_driver_symbol("cuLaunchKernelEx" #suffix))(               \
            config, handle, parameters, extra);                                                    \
    }

DEFINE_LAUNCH_WRAPPERS()
DEFINE_LAUNCH_WRAPPERS(_ptsz)

static void *select_wrapper(void *address);

static int wrap_get_address(const char *name, void **address, int version, uint64_t flags)
{
    int result = ((AddressFunction *)find_driver_symbol("cuGetProcAddress"))(name, address, version,
                                                                             flags, NULL);
    dprintf(1, "lookup cuGetProcAddress from %s\n", get_module_name(__builtin_return_address(0)));
    if (result == 0)
        *address = select_wrapper(*address);
    return result;
}

static int wrap_get_address_v2(const char *name, void **address, int version, uint64_t flags,
                               void *status)
{
    int result = ((AddressFunction *)find_driver_symbol("cuGetProcAddress_v2"))(
        name, address, version, flags, status);
    dprintf(1, "lookup cuGetProcAddress_v2 from %s\n",
            get_module_name(__builtin_return_address(0)));
    if (result == 0)
        *address = select_wrapper(*address);
    return result;
}

/* Selects by address, because one name has several signatures. cuGetProcAddress need not return
 * the exported symbol, so both addresses are compared. */
static void *select_wrapper(void *address)
{
    enum {
        LEGACY_STREAM = 1,
        PER_THREAD_STREAM = 2
    };
    static const struct {
        const char *symbol, *name;
        int version, flags;
        void *wrapper;
    } entries[] = {
        {"cuGetProcAddress", "cuGetProcAddress", 11030, LEGACY_STREAM, wrap_get_address},
        {"cuGetProcAddress_v2", "cuGetProcAddress", 12000, LEGACY_STREAM, wrap_get_address_v2},
        {"cuLaunchKernel", "cuLaunchKernel", 12000, LEGACY_STREAM, wrap_launch},
        {"cuLaunchKernel_ptsz", "cuLaunchKernel", 12000, PER_THREAD_STREAM, wrap_launch_ptsz},
        {"cuLaunchKernelEx", "cuLaunchKernelEx", 12000, LEGACY_STREAM, wrap_launch_ex},
        {"cuLaunchKernelEx_ptsz", "cuLaunchKernelEx", 12000, PER_THREAD_STREAM,
         wrap_launch_ex_ptsz},
    };
    AddressFunction *get_address = (AddressFunction *)find_driver_symbol("cuGetProcAddress_v2");
    for (size_t index = 0; address && index < sizeof(entries) / sizeof(*entries); index++) {
        void *returned = NULL;
        get_address(entries[index].name, &returned, entries[index].version, entries[index].flags,
                    NULL);
        if (address == returned || address == find_driver_symbol(entries[index].symbol))
            return entries[index].wrapper;
    }
    return address;
}

void *dlsym(void *restrict handle, const char *restrict name)
{
    /* At -O2 this is a tail call, which preserves the caller that RTLD_NEXT depends on. */
    if (strncmp(name, "cu", 2) != 0 || handle == RTLD_NEXT)
        return get_real_dlsym()(handle, name);
    void *address = get_real_dlsym()(handle, name);
    if (!address || strncmp(get_module_name(address), "libcuda.so", strlen("libcuda.so")) != 0)
        return address;
    dprintf(1, "lookup dlsym from %s\n", get_module_name(__builtin_return_address(0)));
    return select_wrapper(address);
}
