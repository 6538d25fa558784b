/* Healthy and stuck CUDA programs. Usage: cuda CASE SECONDS. Every kernel ends at a deadline. */
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#define OWN_FRAME __attribute__((noinline))
#define CHECK(call) check_status(call, #call)

namespace
{

constexpr double STEP_SECONDS = 0.001;
/* More launches than the driver queues. */
constexpr int QUEUE_OVERFLOW_COUNT = 5000;

double run_seconds;
cudaStream_t stream;
int *device_buffer;

__device__ uint64_t read_nanoseconds()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void spin_for(uint64_t nanoseconds)
{
    for (uint64_t start = read_nanoseconds(); read_nanoseconds() - start < nanoseconds;)
        __nanosleep(1000);
}

void check_status(cudaError_t status, const char *call)
{
    if (status == cudaSuccess)
        return;
    std::fprintf(stderr, "%s failed: %s\n", call, cudaGetErrorString(status));
    std::exit(EXIT_FAILURE);
}

void launch_kernel(double seconds)
{
    spin_for<<<1, 1, 0, stream>>>(static_cast<uint64_t>(seconds * 1e9));
    CHECK(cudaGetLastError());
}

void run_step()
{
    launch_kernel(STEP_SECONDS);
    CHECK(cudaStreamSynchronize(stream));
}

template <typename Step> void repeat_step(Step step, double seconds)
{
    auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
    while (std::chrono::steady_clock::now() < deadline)
        step();
}

cudaGraphExec_t capture_graph(double middle_kernel_seconds)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (double seconds : {0.0, middle_kernel_seconds, 0.0})
        launch_kernel(seconds);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    return executable;
}

void run_steps()
{
    repeat_step(run_step, run_seconds);
}

void run_graph_steps()
{
    cudaGraphExec_t graph = capture_graph(STEP_SECONDS);
    repeat_step(
        [graph] {
            CHECK(cudaGraphLaunch(graph, stream));
            CHECK(cudaStreamSynchronize(stream));
        },
        run_seconds);
}

void keep_queue_full()
{
    repeat_step([] { launch_kernel(STEP_SECONDS / 10); }, run_seconds);
}

void sleep_with_context()
{
    std::this_thread::sleep_for(std::chrono::duration<double>(run_seconds));
}

OWN_FRAME void synchronize_behind_kernel()
{
    launch_kernel(run_seconds);
    CHECK(cudaStreamSynchronize(stream));
}

OWN_FRAME void synchronize_behind_graph()
{
    CHECK(cudaGraphLaunch(capture_graph(run_seconds), stream));
    CHECK(cudaStreamSynchronize(stream));
}

OWN_FRAME void copy_behind_kernel()
{
    int value;
    launch_kernel(run_seconds);
    CHECK(cudaMemcpy(&value, device_buffer, sizeof(value), cudaMemcpyDeviceToHost));
}

OWN_FRAME void free_behind_kernel()
{
    launch_kernel(run_seconds);
    CHECK(cudaFree(device_buffer));
}

OWN_FRAME void launch_behind_kernel()
{
    launch_kernel(run_seconds);
    for (int i = 0; i < QUEUE_OVERFLOW_COUNT; i++)
        launch_kernel(0);
}

OWN_FRAME void poll_behind_kernel()
{
    cudaError_t status;
    launch_kernel(run_seconds);
    do
        status = cudaStreamQuery(stream);
    while (status == cudaErrorNotReady);
    CHECK(status);
}

OWN_FRAME void lock_in_order(std::mutex *first, std::mutex *second, std::latch *both_locked)
{
    std::lock_guard outer(*first);
    both_locked->arrive_and_wait();
    std::lock_guard inner(*second);
}

void lock_in_opposite_orders()
{
    std::mutex model_lock, cache_lock;
    std::latch both_locked(2);
    std::jthread other(lock_in_order, &cache_lock, &model_lock, &both_locked);
    lock_in_order(&model_lock, &cache_lock, &both_locked);
}

OWN_FRAME void wait_for_lost_signal()
{
    std::mutex lock;
    std::condition_variable batch_ready;
    std::unique_lock held(lock);
    batch_ready.wait(held, [] { return false; });
}

OWN_FRAME void spin_on_host()
{
    static volatile bool is_done;
    while (!is_done)
        ;
}

OWN_FRAME void block_host_function()
{
    static std::mutex results_lock;
    std::lock_guard held(results_lock);
    CHECK(cudaLaunchHostFunc(stream, [](void *) { std::lock_guard again(results_lock); }, nullptr));
    CHECK(cudaStreamSynchronize(stream));
}

struct Case {
    void (*run)();
    unsigned scheduling = cudaDeviceScheduleAuto;
};

const std::map<std::string, Case> cases = {
    {"steps", {run_steps}},
    {"blocking-steps", {run_steps, cudaDeviceScheduleBlockingSync}},
    {"graph-steps", {run_graph_steps}},
    {"deep-queue", {keep_queue_full}},
    {"long-kernel", {synchronize_behind_kernel}},
    {"polled-long-kernel", {poll_behind_kernel}},
    {"idle-context", {sleep_with_context}},
    {"mutex-order", {lock_in_opposite_orders}},
    {"lost-signal", {wait_for_lost_signal}},
    {"host-spin", {spin_on_host}},
    {"host-function-lock", {block_host_function}},
    {"synchronize", {synchronize_behind_kernel}},
    {"yielding-synchronize", {synchronize_behind_kernel, cudaDeviceScheduleYield}},
    {"blocking-synchronize", {synchronize_behind_kernel, cudaDeviceScheduleBlockingSync}},
    {"copy", {copy_behind_kernel}},
    {"free", {free_behind_kernel}},
    {"full-queue", {launch_behind_kernel}},
    {"graph", {synchronize_behind_graph}},
    {"query", {poll_behind_kernel}},
};

} // namespace

int main(int argc, char **argv)
{
    if (argc != 3 || !cases.contains(argv[1])) {
        std::fputs("usage: cuda CASE SECONDS, where CASE is one of:\n", stderr);
        for (const auto &entry : cases)
            std::fprintf(stderr, "%s\n", entry.first.c_str());
        return 2;
    }
    const Case &selected = cases.at(argv[1]);
    run_seconds = std::strtod(argv[2], nullptr);
    CHECK(cudaSetDeviceFlags(selected.scheduling));
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaMalloc(&device_buffer, sizeof(*device_buffer)));
    repeat_step(run_step, 2);
    std::puts("ready");
    std::fflush(stdout);
    std::getchar();
    selected.run();
    CHECK(cudaDeviceSynchronize());
}
