/* NVML is loaded at run time, so its few types are declared here, as nvml.h has them. */
#include <math.h>

#include "helpers/query/query.h"

enum {
    NVML_SUCCESS = 0,
    NVML_GPU_IS_LOST = 15,
    NVML_RESET_REQUIRED = 16,
    MAX_PROCESSES = 1024,
    MAX_TEXT = 96,
};

typedef struct {
    unsigned pid;
    unsigned long long bytes; /* All ones if it is not known. */
    unsigned gpu_instance, compute_instance;
} NvmlProcess;

typedef struct {
    unsigned gpu, memory;
} NvmlUtilization;

int nvmlInit_v2(void);
int nvmlSystemGetDriverVersion(char *version, unsigned size);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device);
int nvmlDeviceGetName(void *device, char *name, unsigned size);
int nvmlDeviceGetUtilizationRates(void *device, NvmlUtilization *rates);
int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, NvmlProcess *processes);
int nvmlDeviceGetGraphicsRunningProcesses_v3(void *device, unsigned *count, NvmlProcess *processes);

static const NvmlProcess *find_process(typeof(nvmlDeviceGetComputeRunningProcesses_v3) *list,
                                       void *device, pid_t pid)
{
    static NvmlProcess processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (!list || list(device, &count, processes) != NVML_SUCCESS)
        return nullptr;
    for (unsigned i = 0; i < MIN(count, MAX_PROCESSES); i++)
        if (processes[i].pid == (unsigned)pid)
            return &processes[i];
    return nullptr;
}

static json_t *gpu_json(void *library, unsigned index, pid_t pid)
{
    LOAD(library, nvmlDeviceGetHandleByIndex_v2);
    LOAD(library, nvmlDeviceGetName);
    LOAD(library, nvmlDeviceGetUtilizationRates);
    LOAD(library, nvmlDeviceGetComputeRunningProcesses_v3);
    LOAD(library, nvmlDeviceGetGraphicsRunningProcesses_v3);
    void *device = nullptr;
    char name[MAX_TEXT] = "";
    NvmlUtilization rates = {};
    int result = nvmlDeviceGetHandleByIndex_v2_(index, &device);
    const NvmlProcess *process = nullptr;
    if (result == NVML_SUCCESS) {
        if (nvmlDeviceGetName_)
            (void)nvmlDeviceGetName_(device, name, sizeof(name) - 1);
        process = find_process(nvmlDeviceGetComputeRunningProcesses_v3_, device, pid)
                      ?: find_process(nvmlDeviceGetGraphicsRunningProcesses_v3_, device, pid);
        result =
            nvmlDeviceGetUtilizationRates_ ? nvmlDeviceGetUtilizationRates_(device, &rates) : -1;
    }
    const char *fault = result == NVML_GPU_IS_LOST      ? "NVML has lost a GPU"
                        : result == NVML_RESET_REQUIRED ? "NVML says that a GPU needs a reset"
                                                        : nullptr;
    return json_pack(
        "{si so so sb so ss*}", "index", index, "name", json_text(*name ? name : nullptr),
        "percent", json_measure(result == NVML_SUCCESS ? (double)rates.gpu : NAN), "has_process",
        process != nullptr, "memory_bytes",
        process && process->bytes <= INT64_MAX ? json_integer((json_int_t)process->bytes)
                                               : json_null(),
        "fault", fault);
}

json_t *query_nvml(pid_t pid)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library)
        return json_pack("{so}", "error", json_text(dlerror()));
    LOAD(library, nvmlInit_v2);
    LOAD(library, nvmlSystemGetDriverVersion);
    LOAD(library, nvmlDeviceGetCount_v2);
    unsigned count = 0;
    int result =
        nvmlInit_v2_ && nvmlDeviceGetCount_v2_ && dlsym(library, "nvmlDeviceGetHandleByIndex_v2")
            ? nvmlInit_v2_() ?: nvmlDeviceGetCount_v2_(&count)
            : -1;
    if (result != NVML_SUCCESS)
        return json_pack(
            "{so}", "error",
            json_text_take(g_strdup_printf("NVML failed to start, with error %d", result)));
    char version[MAX_TEXT] = "";
    if (nvmlSystemGetDriverVersion_)
        (void)nvmlSystemGetDriverVersion_(version, sizeof(version) - 1);
    json_t *gpus = json_array();
    for (unsigned i = 0; i < count; i++)
        json_array_append_new(gpus, gpu_json(library, i, pid));
    return json_pack("{so so}", "driver", json_text(version), "gpus", gpus);
}
