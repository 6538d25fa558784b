/* Makes each call behind a running kernel, under the scheduling flag in argv[1], and prints how it
 * waits and which calls of other threads it blocks. */
#include "wait-profile.cuh"
#include <functional>

constexpr int KERNEL_MS = 250;
constexpr int PROBE_DELAY_MS = 80;
constexpr size_t BUFFER_SIZE = 64 << 20;
constexpr char MODULE_PTX[] = ".version 8.0\n.target sm_75\n.address_size 64\n"
                              ".visible .entry loaded_kernel() { ret; }\n";

static cudaStream_t busy_stream, idle_stream;
static std::map<std::string, std::function<void()>> probes;

__global__ void lazy_kernel()
{
}

static void start_kernel()
{
    spin_kernel<<<1, 1, 0, busy_stream>>>(KERNEL_MS * MILLISECOND_NS, nullptr);
}

static void start_host_function()
{
    CHECK(cudaLaunchHostFunc(busy_stream, [](void *) { usleep(KERNEL_MS * 1000); }, nullptr));
}

template <typename Function>
static void measure_call(const char *name, Function call, void (*start_work)() = start_kernel)
{
    std::map<std::string, WaitProfile> probe_profiles;
    std::vector<std::thread> threads;
    for (auto &[probe_name, probe] : probes)
        threads.emplace_back([&probe, &profile = probe_profiles[probe_name]] {
            CHECK(cudaSetDevice(0));
            usleep(PROBE_DELAY_MS * 1000);
            profile = profile_wait(probe);
        });
    usleep(5000);
    start_work();
    WaitProfile profile = profile_wait([&] { CHECK(call()); });
    for (std::thread &thread : threads)
        thread.join();
    CHECK(cudaDeviceSynchronize());

    printf("%s: %.2f ms", name, profile.elapsed_ms);
    if (profile.elapsed_ms > KERNEL_MS / 2)
        printf(", CPU %.0f%%, %ld yields, %ld sleeps, %s",
               100 * profile.cpu_ms / profile.elapsed_ms, profile.yield_count, profile.sleep_count,
               profile.modal_system_call.c_str());
    for (auto &[probe_name, probe_profile] : probe_profiles)
        if (probe_profile.elapsed_ms > (KERNEL_MS - PROBE_DELAY_MS) / 2)
            printf("; blocks %s (%s)", probe_name.c_str(), probe_profile.modal_system_call.c_str());
    puts("");
}

static void create_probes()
{
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event, idle_stream));
    probes["cuEventQuery"] = [event] { cuEventQuery(event); };
    probes["launch"] = [stream = create_stream()] { empty_kernel<<<1, 1, 0, stream>>>(); };
    probes["marker"] = [stream = create_stream(), marker = allocate_mapped<uint32_t>()] {
        CHECK(cuStreamWriteValue32(stream, (CUdeviceptr)marker, 1, 0));
    };
}

static cudaError_t synchronize_event(unsigned flags)
{
    cudaEvent_t event;
    CHECK(cudaEventCreateWithFlags(&event, flags));
    CHECK(cudaEventRecord(event, busy_stream));
    return cudaEventSynchronize(event);
}

static void measure_synchronization()
{
    auto synchronize_stream = [] { return cudaStreamSynchronize(busy_stream); };
    measure_call("cudaDeviceSynchronize", cudaDeviceSynchronize);
    measure_call("cudaStreamSynchronize", synchronize_stream);
    measure_call("cudaStreamSynchronize behind a host function", synchronize_stream,
                 start_host_function);
    measure_call("cudaEventSynchronize", [] { return synchronize_event(cudaEventDefault); });
    measure_call("cudaEventSynchronize, blocking event",
                 [] { return synchronize_event(cudaEventBlockingSync); });
}

static void measure_memory_calls()
{
    void *device, *pinned;
    void *pageable = aligned_alloc(65536, BUFFER_SIZE);
    auto copy_async = [](void *destination, void *source, size_t size) {
        return cudaMemcpyAsync(destination, source, size, cudaMemcpyDefault, busy_stream);
    };
    measure_call("cudaMalloc", [&] { return cudaMalloc(&device, BUFFER_SIZE); });
    measure_call("cudaHostAlloc", [&] { return cudaHostAlloc(&pinned, 4 << 20, 0); });
    measure_call("cudaMemcpy to pageable",
                 [&] { return cudaMemcpy(pageable, device, 4, cudaMemcpyDefault); });
    measure_call("cudaMemcpy to pinned",
                 [&] { return cudaMemcpy(pinned, device, 4, cudaMemcpyDefault); });
    measure_call("cudaMemcpyAsync to pageable", [&] { return copy_async(pageable, device, 4); });
    measure_call("cudaMemcpyAsync from pageable, 4 B",
                 [&] { return copy_async(device, pageable, 4); });
    measure_call("cudaMemcpyAsync from pageable, 64 MiB",
                 [&] { return copy_async(device, pageable, BUFFER_SIZE); });
    measure_call("cuMemHostRegister",
                 [&] { return cuMemHostRegister(pageable, 65536, CU_MEMHOSTREGISTER_DEVICEMAP); });
    measure_call("cuMemHostUnregister", [&] { return cuMemHostUnregister(pageable); });
    measure_call("cudaFreeHost", [&] { return cudaFreeHost(pinned); });
    measure_call("cudaFree", [&] { return cudaFree(device); });
}

static void measure_launches()
{
    measure_call("launch into a full queue", [] {
        for (int index = 0; index < 5000; index++)
            empty_kernel<<<1, 1, 0, busy_stream>>>();
        return cudaGetLastError();
    });
    measure_call("first launch of a kernel", [] {
        lazy_kernel<<<1, 1, 0, idle_stream>>>();
        return cudaGetLastError();
    });
    CUmodule module;
    /* The first load fills the JIT cache, so that compilation is not mistaken for a wait. */
    CHECK(cuModuleLoadData(&module, MODULE_PTX));
    measure_call("cuModuleLoadData", [&] { return cuModuleLoadData(&module, MODULE_PTX); });
    measure_call("cuModuleUnload", [&] { return cuModuleUnload(module); });
}

int main(int argc, char **argv)
{
    const std::map<std::string, unsigned> flags = {
        {"auto", cudaDeviceScheduleAuto},
        {"spin", cudaDeviceScheduleSpin},
        {"yield", cudaDeviceScheduleYield},
        {"blocking", cudaDeviceScheduleBlockingSync},
    };
    CHECK(cudaSetDeviceFlags(flags.at(argc > 1 ? argv[1] : "auto")));
    initialize_program();
    /* cudaMemcpy uses the legacy stream, which waits only for streams with default flags. */
    busy_stream = create_stream(cudaStreamDefault);
    idle_stream = create_stream();
    create_probes();
    measure_synchronization();
    measure_memory_calls();
    measure_launches();
}
