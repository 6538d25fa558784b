#include "opencl_common.h"

static const char kernels[] =
    "kernel void empty(void) {}\n"
    "kernel void other_empty(void) {}\n"
    "kernel void ignore(uint number) {}\n"
    "kernel void count_down(volatile global uint *word) { --*word; while (!*word); }\n"
    "kernel void nothing(global uint *word) { *word = 0; }\n"
    "kernel void poll_flag(volatile global uint *word) { while (!*word); }\n"
    "kernel void iterate(global uint *word) {\n"
    "    uint x = *word + 1;\n"
    "    while (x) { x ^= x << 13; x ^= x >> 17; x ^= x << 5; }\n"
    "    *word = x;\n"
    "}\n";

cl_device_id device;
cl_context context;
cl_command_queue queue;

void open_device(void)
{
    cl_platform_id platform;

    REQUIRE(clGetPlatformIDs(1, &platform, nullptr) == CL_SUCCESS);
    REQUIRE(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr) == CL_SUCCESS);
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
    REQUIRE(queue);
}

cl_program build_program(const char *options)
{
    const char *source = kernels;
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);

    REQUIRE(clBuildProgram(program, 1, &device, options, nullptr, nullptr) == CL_SUCCESS);
    return program;
}

size_t work_items = 1;

void enqueue_kernel_for(const char *name, cl_uint first_word, cl_uint count, const cl_event *after,
                        cl_event *event)
{
    static cl_program program;
    program = program ? program : build_program("");
    cl_kernel kernel = clCreateKernel(program, name, nullptr);
    cl_mem word =
        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof first_word, &first_word, nullptr);
    size_t one = 1;

    REQUIRE(clSetKernelArg(kernel, 0, sizeof(cl_mem), &word) == CL_SUCCESS);
    REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &work_items, &one, count, after,
                                   event) == CL_SUCCESS);
}

void enqueue_kernel(const char *name, cl_uint first_word, const cl_event *after)
{
    enqueue_kernel_for(name, first_word, after ? 1 : 0, after, nullptr);
}

void finish(void)
{
    announce_stuck();
    clFinish(queue);
    give_up("the queue finished");
}
