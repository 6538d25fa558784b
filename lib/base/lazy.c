#include "lib/base/lazy.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "lib/base/error.h"

static void *load_library(const char *library)
{
    static thread_local struct {
        const char *library;
        void *handle;
    } last;
    if (g_strcmp0(last.library, library) != 0)
        last = (typeof(last)){library, dlopen(library, RTLD_LAZY)};
    if (!last.handle) {
        complain("%s; install it", dlerror());
        exit(EXIT_FAILURE);
    }
    return last.handle;
}

void *lazy_function(const char *library, const char *name)
{
    return dlsym(load_library(library), name);
}
