/* Holds a stream in the state in argv[1] until released, for observation from outside. */
#include "common.cuh"
#include <sys/prctl.h>

static void wait_for_flag(void *flag)
{
    while (!*(volatile uint32_t *)flag)
        usleep(100000);
}

int main(int argc, char **argv)
{
    std::string state = argc > 1 ? argv[1] : "idle";
    /* Lets a debugger that is not an ancestor attach under Yama. */
    prctl(PR_SET_PTRACER, getppid());
    initialize_program();
    cudaStream_t stream = create_stream();
    uint32_t *release = allocate_mapped<uint32_t>();
    /* This thread makes no driver call, so nothing can prevent it from releasing a value wait. */
    std::thread releaser([release] {
        prctl(PR_SET_NAME, "releaser");
        wait_for_release();
        *(volatile uint32_t *)release = 1;
    });
    auto launch = [&] { spin_kernel<<<1, 32, 0, stream>>>(MAX_HOLD_MS * MILLISECOND_NS, release); };
    if (state == "kernel")
        launch();
    else if (state == "graph")
        CHECK(cudaGraphLaunch(instantiate_graph(capture_graph(stream, launch)), stream));
    else if (state == "value-wait")
        CHECK(cuStreamWaitValue32(stream, (CUdeviceptr)release, 1, CU_STREAM_WAIT_VALUE_EQ));
    else if (state == "host-function")
        CHECK(cudaLaunchHostFunc(stream, wait_for_flag, release));
    else
        CHECK(state != "idle");
    empty_kernel<<<1, 1, 0, stream>>>();
    puts("ready");
    CHECK(cudaStreamSynchronize(stream));
    releaser.join();
}
