/* Counts the calls that a stream accepts behind a running kernel before one blocks. */
#include "common.cuh"

constexpr int KERNEL_MS = 500;
constexpr int MAX_CALL_COUNT = 100000;

struct LargeParameter {
    char bytes[4000];
};

__global__ void large_parameter_kernel(LargeParameter)
{
}

template <typename Function>
static void measure_depth(const char *name, cudaStream_t stream, Function enqueue)
{
    enqueue();
    CHECK(cudaDeviceSynchronize());
    double start_ms = get_time_ms();
    spin_kernel<<<1, 1, 0, stream>>>(KERNEL_MS * MILLISECOND_NS, nullptr);
    int call_count = 0;
    while (call_count < MAX_CALL_COUNT && get_time_ms() - start_ms < KERNEL_MS) {
        if (measure_ms(enqueue) > KERNEL_MS / 4) {
            printf("%s: %d\n", name, call_count);
            CHECK(cudaDeviceSynchronize());
            return;
        }
        call_count++;
    }
    printf("%s: none of %d blocked\n", name, call_count);
    CHECK(cudaDeviceSynchronize());
}

int main()
{
    initialize_program();
    cudaStream_t stream = create_stream();
    auto marker = (CUdeviceptr)allocate_mapped<uint32_t>();
    auto launch = [&] { empty_kernel<<<1, 1, 0, stream>>>(); };
    cudaGraphExec_t graph = instantiate_graph(capture_graph(stream, [&] {
        for (int index = 0; index < 10; index++)
            launch();
    }));
    measure_depth("launches", stream, launch);
    measure_depth("launches with 4000 bytes of parameters", stream,
                  [&] { large_parameter_kernel<<<1, 1, 0, stream>>>({}); });
    measure_depth("launches with a marker each", stream, [&] {
        launch();
        CHECK(cuStreamWriteValue32(stream, marker, 1, 0));
    });
    measure_depth("launches of a 10-kernel graph", stream,
                  [&] { CHECK(cudaGraphLaunch(graph, stream)); });
}
