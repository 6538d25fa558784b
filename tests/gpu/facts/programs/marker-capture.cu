/* Shows what a marker becomes under stream capture, and which calls invalidate a capture. */
#include "common.cuh"

static void report_captured_marker(cudaStream_t stream, volatile uint32_t *marker)
{
    cudaGraph_t graph = capture_graph(stream, [&] {
        empty_kernel<<<1, 1, 0, stream>>>();
        CHECK(cuStreamWriteValue32(stream, (CUdeviceptr)marker, 7, 0));
        empty_kernel<<<1, 1, 0, stream>>>();
    });
    CUgraphNode nodes[8];
    size_t node_count = std::size(nodes);
    CHECK(cuGraphGetNodes(graph, nodes, &node_count));
    std::string types;
    for (size_t index = 0; index < node_count; index++) {
        CUgraphNodeType type;
        CHECK(cuGraphNodeGetType(nodes[index], &type));
        types += type == CU_GRAPH_NODE_TYPE_KERNEL         ? " KERNEL"
                 : type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP ? " BATCH_MEM_OP"
                                                           : " " + std::to_string(type);
    }
    printf("nodes:%s\nvalue after capture: %u\n", types.c_str(), *marker);

    cudaGraphExec_t executable = instantiate_graph(graph);
    for (int replay = 1; replay <= 2; replay++) {
        *marker = 0;
        CHECK(cudaGraphLaunch(executable, stream));
        CHECK(cudaStreamSynchronize(stream));
        printf("value after replay %d: %u\n", replay, *marker);
    }
    cudaGraph_t unmarked = capture_graph(stream, [&] {
        empty_kernel<<<1, 1, 0, stream>>>();
        empty_kernel<<<1, 1, 0, stream>>>();
    });
    CUgraphExecUpdateResultInfo info;
    CUresult result = cuGraphExecUpdate(executable, unmarked, &info);
    printf("update from a graph without the marker: %s, reason %d\n", get_error_name(result),
           info.result);
}

template <typename Function> static void call_during_capture(const char *name, Function call)
{
    cudaStream_t stream = create_stream(cudaStreamDefault);
    CUgraph graph;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    empty_kernel<<<1, 1, 0, stream>>>();
    CUresult result = call();
    printf("%s during a global capture: %s, capture %s\n", name, get_error_name(result),
           cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS ? "valid" : "invalidated");
}

static CUresult register_page()
{
    return cuMemHostRegister(aligned_alloc(65536, 65536), 65536, CU_MEMHOSTREGISTER_DEVICEMAP);
}

int main()
{
    initialize_program();
    cudaStream_t stream = create_stream();
    uint32_t *marker = allocate_mapped<uint32_t>();
    report_captured_marker(stream, marker);

    CUevent event;
    CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CHECK(cuEventRecord(event, stream));
    call_during_capture("cuMemHostRegister", register_page);
    call_during_capture("cuMemHostRegister in relaxed mode", [] {
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        CHECK(cuThreadExchangeStreamCaptureMode(&mode));
        CUresult result = register_page();
        CHECK(cuThreadExchangeStreamCaptureMode(&mode));
        return result;
    });
    call_during_capture("marker on another stream",
                        [&] { return cuStreamWriteValue32(stream, (CUdeviceptr)marker, 1, 0); });
    call_during_capture("cuStreamIsCapturing on the legacy stream", [] {
        CUstreamCaptureStatus status;
        return cuStreamIsCapturing(nullptr, &status);
    });
    call_during_capture("cuEventQuery from another thread", [&] {
        CUresult result;
        std::thread([&] { result = cuEventQuery(event); }).join();
        return result;
    });
    unsigned long long stream_id;
    CUresult result;
    CUgraph graph;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    result = cuStreamGetId(stream, &stream_id);
    printf("cuStreamGetId on the capturing stream: %s, capture %s\n", get_error_name(result),
           cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS ? "valid" : "invalidated");
    CHECK(cudaDeviceSynchronize());
}
