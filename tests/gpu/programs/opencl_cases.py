"""OpenCL work on the first platform's first device, which may be a CPU."""

import ctypes
from ctypes import byref, c_size_t, c_ulong, c_void_p

from protocol import CASE, RUN_SECONDS, repeat_step, wait_for_release

CL_DEVICE_TYPE_ALL = c_ulong(0xFFFFFFFF)
CL_MEM_READ_WRITE = c_ulong(1)
BUFFER_SIZE = c_size_t(1 << 20)
opencl = ctypes.CDLL("libOpenCL.so.1")


def check_status(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"an OpenCL call returned {status}")


def create_object(function_name: str, *arguments: object) -> c_void_p:
    function, status = getattr(opencl, function_name), ctypes.c_int()
    function.restype = c_void_p
    handle = function(*arguments, byref(status))
    check_status(status.value)
    return c_void_p(handle)


def fill_buffer(queue: c_void_p, buffer: c_void_p, *events: c_void_p) -> None:
    wait_list = (c_void_p * len(events))(*events) if events else None
    region = b"x", c_size_t(1), c_size_t(0), BUFFER_SIZE
    check_status(opencl.clEnqueueFillBuffer(queue, buffer, *region, len(events), wait_list, None))
    check_status(opencl.clFinish(queue))


def finish_behind_event(context: c_void_p, queue: c_void_p, buffer: c_void_p) -> None:
    fill_buffer(queue, buffer, create_object("clCreateUserEvent", context))


def main() -> None:
    platform, device = c_void_p(), c_void_p()
    check_status(opencl.clGetPlatformIDs(1, byref(platform), None))
    check_status(opencl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, byref(device), None))
    context = create_object("clCreateContext", None, 1, byref(device), None, None)
    queue = create_object("clCreateCommandQueue", context, device, c_ulong(0))
    buffer = create_object("clCreateBuffer", context, CL_MEM_READ_WRITE, BUFFER_SIZE, None)
    wait_for_release()
    if CASE == "unset-event":
        finish_behind_event(context, queue, buffer)
    else:
        repeat_step(lambda: fill_buffer(queue, buffer), RUN_SECONDS)


main()
