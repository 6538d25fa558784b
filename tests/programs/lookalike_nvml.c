/* Stands in for NVML, with one GPU. NVML_PID names its client; with NVML_HANGS it never starts. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct process {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
};

int nvmlInit_v2(void)
{
    return getenv("NVML_HANGS") ? pause() : 0;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = 1;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    *device = device;
    return (int)index;
}

int nvmlDeviceGetName(void *device, char *name, unsigned size)
{
    snprintf(name, size, "Stand-in GPU");
    return !device;
}

int nvmlDeviceGetUtilizationRates(void *device, unsigned *rates)
{
    rates[0] = 97;
    rates[1] = 12;
    return !device;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count,
                                            struct process *processes)
{
    processes[0] = (struct process){.pid = 1, .bytes = 1};
    processes[1] = (struct process){
        .pid = (unsigned)strtoul(getenv("NVML_PID") ?: "0", nullptr, 10), .bytes = 3ULL << 30};
    *count = 2;
    return !device;
}
