/* Error checks, a clock and a self-terminating kernel for the experiment programs. */
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <cuda_runtime.h>
#include <poll.h>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

#define CHECK(call) check_result((int)(call), #call)

constexpr uint64_t MILLISECOND_NS = 1000000;
constexpr int MAX_HOLD_MS = 15000;

/* An exit during a kernel would tear down a busy context, so a failure synchronizes first. */
inline void check_result(int result, const char *call)
{
    if (result == 0)
        return;
    printf("error: %s returned %d\n", call, result);
    cudaDeviceSynchronize();
    exit(1);
}

inline const char *get_error_name(CUresult result)
{
    const char *name = "unknown";
    cuGetErrorName(result, &name);
    return name;
}

inline double get_time_ms()
{
    auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double, std::milli>(now).count();
}

template <typename Function> double measure_ms(Function function)
{
    double start_ms = get_time_ms();
    function();
    return get_time_ms() - start_ms;
}

inline double get_median(std::vector<double> values)
{
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

inline cudaStream_t create_stream(unsigned flags = cudaStreamNonBlocking)
{
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

template <typename Value> Value *allocate_mapped(size_t count = 1)
{
    Value *values;
    CHECK(cudaHostAlloc(&values, count * sizeof(Value), cudaHostAllocMapped));
    std::fill_n(values, count, Value{});
    return values;
}

template <typename Function> cudaGraph_t capture_graph(cudaStream_t stream, Function enqueue)
{
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    enqueue();
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

inline cudaGraphExec_t instantiate_graph(cudaGraph_t graph)
{
    cudaGraphExec_t executable;
    CHECK(cudaGraphInstantiate(&executable, graph));
    return executable;
}

/* Returns at the end of standard input, or after MAX_HOLD_MS if the runner is gone. */
inline void wait_for_release()
{
    pollfd input = {STDIN_FILENO, POLLIN, 0};
    poll(&input, 1, MAX_HOLD_MS);
}

__device__ inline uint64_t read_global_timer()
{
    uint64_t time_ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time_ns));
    return time_ns;
}

/* Runs for duration_ns, or until *release is nonzero if release is not null. */
__global__ void spin_kernel(uint64_t duration_ns, const volatile uint32_t *release)
{
    uint64_t start_ns = read_global_timer();
    while (read_global_timer() - start_ns < duration_ns && !(release && *release)) {
    }
}

__global__ void empty_kernel()
{
}

/* Launches both kernels once, so that lazy loading is not part of a measurement. */
inline void initialize_program()
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    spin_kernel<<<1, 1>>>(0, nullptr);
    empty_kernel<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize());
}
