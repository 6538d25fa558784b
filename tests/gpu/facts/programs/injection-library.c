/* A library for CUDA_INJECTION64_PATH that prints when it is loaded and initialized. */
#include <stdio.h>

int InitializeInjection(void); /* NOLINT(misc-use-internal-linkage): the driver calls it. */

__attribute__((constructor)) static void report_load(void)
{
    puts("[constructor]");
}

int InitializeInjection(void)
{
    puts("[InitializeInjection]");
    return 1;
}
