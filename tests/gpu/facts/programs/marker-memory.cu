/* Writes 1 to several kinds of host memory, runs a kernel until released, then writes 2. */
#include "common.cuh"
#include <sys/mman.h>

constexpr size_t MAPPING_SIZE = 65536;

struct Marker {
    const char *name;
    void *host_address;
    CUdeviceptr device_address;
};

static void *register_mapping(int flags, int descriptor)
{
    void *address = mmap(nullptr, MAPPING_SIZE, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    CHECK(address == MAP_FAILED);
    CHECK(cuMemHostRegister(address, MAPPING_SIZE,
                            CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE));
    return address;
}

int main()
{
    initialize_program();
    int descriptor = memfd_create("markers", 0);
    CHECK(ftruncate(descriptor, MAPPING_SIZE));
    Marker markers[] = {
        {"registered-anonymous", register_mapping(MAP_PRIVATE | MAP_ANONYMOUS, -1)},
        {"registered-memfd", register_mapping(MAP_SHARED, descriptor)},
        {"cudaHostAlloc", allocate_mapped<uint32_t>()},
    };
    volatile uint32_t *release = allocate_mapped<uint32_t>();
    cudaStream_t stream = create_stream();
    for (Marker &marker : markers) {
        CHECK(cuMemHostGetDevicePointer(&marker.device_address, marker.host_address, 0));
        CHECK(cuStreamWriteValue32(stream, marker.device_address, 1, 0));
    }
    spin_kernel<<<1, 1, 0, stream>>>(MAX_HOLD_MS * MILLISECOND_NS, release);
    for (Marker &marker : markers) {
        CHECK(cuStreamWriteValue32(stream, marker.device_address, 2, 0));
        printf("%s %p %#llx\n", marker.name, marker.host_address, marker.device_address);
    }
    puts("ready");
    wait_for_release();
    *release = 1;
    /* No driver call precedes the reads, so they show whether a marker needs a flush. */
    usleep(100000);
    for (Marker &marker : markers)
        printf("%s after the kernel: %u\n", marker.name, *(volatile uint32_t *)marker.host_address);
    CHECK(cudaDeviceSynchronize());
}
