/* Shows how a marker and programmatic dependent launch affect each other. Needs sm_90. */
#include "common.cuh"

constexpr uint64_t PRIMARY_DURATION_NS = 20 * MILLISECOND_NS;

struct Observations {
    uint64_t primary_end_ns, secondary_start_ns;
    uint32_t marker, marker_at_primary_end;
};

__global__ void primary_kernel(volatile Observations *observations)
{
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    uint64_t start_ns = read_global_timer();
    while (read_global_timer() - start_ns < PRIMARY_DURATION_NS) {
    }
    observations->marker_at_primary_end = observations->marker;
    observations->primary_end_ns = read_global_timer();
}

__global__ void secondary_kernel(volatile Observations *observations)
{
    observations->secondary_start_ns = read_global_timer();
}

int main()
{
    initialize_program();
    cudaStream_t stream = create_stream();
    Observations *observations = allocate_mapped<Observations>();
    cudaLaunchAttribute attribute = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {
        .gridDim = 1, .blockDim = 1, .stream = stream, .attrs = &attribute, .numAttrs = 1};
    auto write_marker = [&] {
        CHECK(cuStreamWriteValue32(stream, (CUdeviceptr)&observations->marker, 1, 0));
    };
    for (std::string position : {"absent", "between", "after"}) {
        std::vector<double> overlap_ms;
        int early_count = 0;
        for (int repeat = 0; repeat < 9; repeat++) {
            *observations = {};
            primary_kernel<<<1, 1, 0, stream>>>(observations);
            if (position == "between")
                write_marker();
            CHECK(cudaLaunchKernelEx(&config, secondary_kernel, observations));
            if (position == "after")
                write_marker();
            CHECK(cudaStreamSynchronize(stream));
            int64_t overlap_ns = observations->primary_end_ns - observations->secondary_start_ns;
            overlap_ms.push_back(overlap_ns / 1e6);
            early_count += observations->marker_at_primary_end;
        }
        printf("marker %s: overlap %.3f of 20 ms, written before the primary's end in %d of 9\n",
               position.c_str(), get_median(overlap_ms), early_count);
    }
}
