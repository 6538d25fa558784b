/* Measures the host and GPU time of markers, and the host time of per-launch queries. */
#include "common.cuh"

constexpr int LAUNCH_COUNT = 256; /* With as many markers, still below the launch queue's depth. */
constexpr int REPEAT_COUNT = 21;

/* A gate kernel holds the stream until all is enqueued, which separates host and GPU time. */
template <typename Function>
static void measure_sequence(const std::string &name, cudaStream_t stream, Function enqueue)
{
    static volatile uint32_t *release = allocate_mapped<uint32_t>();
    cudaEvent_t start, end;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    std::vector<double> host_ms, device_ms;
    for (int repeat = 0; repeat < REPEAT_COUNT; repeat++) {
        *release = 0;
        spin_kernel<<<1, 1, 0, stream>>>(100 * MILLISECOND_NS, release);
        CHECK(cudaEventRecord(start, stream));
        host_ms.push_back(measure_ms([&] {
            for (int index = 0; index < LAUNCH_COUNT; index++)
                enqueue(index);
        }));
        CHECK(cudaEventRecord(end, stream));
        *release = 1;
        CHECK(cudaStreamSynchronize(stream));
        float elapsed_ms;
        CHECK(cudaEventElapsedTime(&elapsed_ms, start, end));
        device_ms.push_back(elapsed_ms);
    }
    printf("%s: host %.2f us, GPU %.2f us\n", name.c_str(),
           get_median(host_ms) * 1000 / LAUNCH_COUNT, get_median(device_ms) * 1000 / LAUNCH_COUNT);
}

template <typename Function> static void measure_query(const char *name, Function query)
{
    constexpr int CALL_COUNT = 100000;
    double elapsed_ms = measure_ms([&] {
        for (int index = 0; index < CALL_COUNT; index++)
            query();
    });
    printf("%s: %.0f ns, %s\n", name, elapsed_ms * 1e6 / CALL_COUNT, get_error_name(query()));
}

int main()
{
    initialize_program();
    cudaStream_t stream = create_stream();
    void *page = aligned_alloc(65536, 65536);
    CUdeviceptr marker;
    CHECK(cuMemHostRegister(page, 65536, CU_MEMHOSTREGISTER_DEVICEMAP));
    CHECK(cuMemHostGetDevicePointer(&marker, page, 0));
    auto launch = [&](int) { empty_kernel<<<1, 1, 0, stream>>>(); };

    measure_sequence("launch", stream, launch);
    measure_sequence("marker", stream,
                     [&](int index) { CHECK(cuStreamWriteValue32(stream, marker, index, 0)); });
    for (int interval : {1, 16, 64})
        measure_sequence("launch, marker every " + std::to_string(interval), stream,
                         [&](int index) {
                             launch(index);
                             if (index % interval == 0)
                                 CHECK(cuStreamWriteValue32(stream, marker, index, 0));
                         });
    unsigned no_barrier = CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER;
    CUresult result = cuStreamWriteValue32(stream, marker, 0, no_barrier);
    printf("NO_MEMORY_BARRIER: %s\n", get_error_name(result));
    if (result == CUDA_SUCCESS)
        measure_sequence("launch, marker with NO_MEMORY_BARRIER", stream, [&](int index) {
            launch(index);
            CHECK(cuStreamWriteValue32(stream, marker, index, no_barrier));
        });
    CUevent event;
    CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    measure_sequence("launch, event without timing", stream, [&](int index) {
        launch(index);
        CHECK(cuEventRecord(event, stream));
    });

    CUstreamCaptureStatus status;
    unsigned long long stream_id;
    CUcontext context;
    CUfunction function;
    CUkernel kernel;
    const char *name;
    CHECK(cudaGetFuncBySymbol(&function, (void *)empty_kernel));
    CHECK(cudaGetKernel(&kernel, empty_kernel));
    measure_query("cuStreamIsCapturing", [&] { return cuStreamIsCapturing(stream, &status); });
    measure_query("cuStreamGetId", [&] { return cuStreamGetId(stream, &stream_id); });
    measure_query("cuCtxGetCurrent", [&] { return cuCtxGetCurrent(&context); });
    measure_query("cuFuncGetName(CUfunction)", [&] { return cuFuncGetName(&name, function); });
    measure_query("cuKernelGetName(CUkernel)", [&] { return cuKernelGetName(&name, kernel); });
    measure_query("cuFuncGetName(CUkernel)",
                  [&] { return cuFuncGetName(&name, (CUfunction)kernel); });
    measure_query("cuKernelGetName(CUfunction)",
                  [&] { return cuKernelGetName(&name, (CUkernel)function); });
}
