#include "lib/model/libraries.h"

#include <fnmatch.h>
#include <string.h>

#include "lib/base/text.h"

/* By the start of the file's name. */
static const struct {
    LibraryRole role;
    const char *const *prefixes;
} libraries[] = {
    {LIBRARY_SYSTEM, NAMES("libc.so", "libc-2.", "libpthread", "libstdc++", "libc++", "libgcc_s",
                           "ld-linux", "ld-musl", "ld-2.", "[vdso]")},
    {LIBRARY_AGENT, NAMES("libhangwatch-agent")},
    {LIBRARY_VULKAN_LAYER, NAMES("libVkLayer")},
    {LIBRARY_THREAD_POOL,
     NAMES("libtbb.", "libgomp.", "libomp.", "libiomp5.", "libgomp-", "libopenblas")},
    {LIBRARY_MESSAGING,
     NAMES("libmpi.", "libmpi_", "libmpich", "libopen-pal", "libopen-rte", "mca_", "libpmix",
           "libnccl", "librccl", "libgloo", "libucp", "libuct", "libfabric")},
    {LIBRARY_FRAMEWORK,
     NAMES("libglib-2", "libgobject-2", "libgio-2", "libgtk-", "libgdk-", "libgst", "libQt",
           "libSDL", "libglfw", "libdbus-1", "libffi", "libuv.", "libabsl_", "libboost_thread",
           "libsystemd", "libxcb", "libX11", "libwayland-client", "libzmq")},
    {LIBRARY_WINDOWS, NAMES("libQt5Gui.", "libQt6Gui.", "libgtk-", "libSDL", "libglfw")},
    {LIBRARY_DISPLAY_CLIENT, NAMES("libxcb.", "libwayland-client.")},
    {LIBRARY_BUS, NAMES("libdbus-1", "libgio-2", "libQt5DBus", "libQt6DBus", "libsystemd",
                        "libelogind", "libbasu")},
    {LIBRARY_EVENT_LOOP, NAMES("libevent")},
    {LIBRARY_PYTHON_MESSAGING, NAMES("distributed_c10d.py")},
};

const char *const collective_call_markers[] = {"MPI_", "distributed_c10d.py", nullptr};

/* By the start of the name, or by any part of it. */
static const struct {
    FunctionRole role;
    const char *const *prefixes, *const *parts;
} functions[] = {
    {FUNCTION_OWNED_LOCK, .parts = NAMES("mutex_lock", "rwlock", "mtx_lock")},
    {FUNCTION_OWNERLESS_LOCK,
     NAMES("g_mutex_lock", "g_rec_mutex_lock", "QBasicMutex::lock", "QMutex::lock",
           "QRecursiveMutex::", "QReadWriteLock::"),
     NAMES("::lock_contended", "::read_contended", "::write_contended", "RawMutex::lock_slow",
           "RawMutex>::lock_slow", "Mutex::LockSlow")},
    {FUNCTION_EVENT_DISPATCH,
     .prefixes =
         NAMES("g_main_context_dispatch", "g_main_context_iteration", "g_main_loop_run",
               "QCoreApplication::notifyInternal", "QEventLoop::exec", "QObject::event", "uv_run")},
    {FUNCTION_EVENT_READER, .prefixes = NAMES("xcb_wait_for_event")},
    {FUNCTION_JOIN, .prefixes = NAMES("QThread::wait", "gst_task_join", "g_thread_pool_free")},
    {FUNCTION_RESULT_WAIT,
     .prefixes = NAMES("std::__atomic_futex_unsigned_base::", "std::__1::__assoc_sub_state::",
                       "QFutureInterfaceBase::wait", "QThreadPool::waitForDone",
                       "QMetaObject::invokeMethod", "QMetaMethod::invoke", "QMetaObject::activate",
                       "gst_element_get_state", "gst_element_set_state")},
    {FUNCTION_QUEUE_WAIT, NAMES("g_async_queue_pop", "gst_app_sink_pull"),
     NAMES("std::sync::mpsc::", "std::sync::mpmc::")},
    {FUNCTION_FULL_LOOP, .prefixes = NAMES("QEventLoop::exec")},
    {FUNCTION_BUS_CALL,
     .prefixes =
         NAMES("dbus_connection_send_with_reply_and_block", "dbus_pending_call_block",
               "g_dbus_connection_send_message_with_reply_sync", "sd_bus_call",
               "QDBusConnection::call", "QDBusAbstractInterface::call",
               "QDBusPendingCall::waitForFinished", "QDBusPendingCallWatcher::waitForFinished")},
    {FUNCTION_EVENT_SEARCH, .prefixes = NAMES("XIfEvent", "XPeekIfEvent")},
    {FUNCTION_SPIN_LOCK, .parts = NAMES("spin_lock")},
    {FUNCTION_CONDITION, .parts = NAMES("cond", "cnd_")},
    {FUNCTION_BARRIER, .parts = NAMES("barrier")},
    {FUNCTION_ONCE, .parts = NAMES("once")},
    {FUNCTION_STATIC_GUARD, .parts = NAMES("guard_acquire")},
    {FUNCTION_SEMAPHORE, .parts = NAMES("sem_")},
    {FUNCTION_ALLOCATOR, .parts = NAMES("alloc", "free", "memalign")},
    {FUNCTION_POLLING_CALL, .parts = NAMES("yield", "ioctl")},
    {FUNCTION_DISPLAY_ROUND_TRIP,
     .parts = NAMES("xcb_wait_for_reply", "xcb_wait_for_special_event", "xcb_connect",
                    "wl_display_roundtrip", "SwapBuffers")},
    {FUNCTION_WAYLAND_DISPATCH, .prefixes = NAMES("wl_event_loop_dispatch")},
    {FUNCTION_PRESENT_WAIT,
     .parts = NAMES("AcquireNextImage", "acquire_next_image", "WaitForPresent")},
    {FUNCTION_MESSAGING, .prefixes = NAMES("MPI_", "c10d::", "gloo::", "nccl")},
    {FUNCTION_MESSAGING_POLL, .prefixes = NAMES("MPI_Test", "MPI_Iprobe", "MPI_Improbe",
                                                "MPI_Wtime", "ncclCommGetAsyncError")},
    {FUNCTION_FINALIZE, .parts = NAMES("finalize", "Finalize", "FINALIZE")},
    {FUNCTION_KERNEL_GPU_DRIVER,
     NAMES("drm_", "dma_fence", "dma_resv", "amdgpu_", "kfd_", "i915_", "xe_", "nouveau_", "msm_",
           "virtio_gpu", "nvidia", "_nv", "uvm_"),
     NAMES(" [nvidia")},
    {FUNCTION_KERNEL_FENCE_WAIT, .prefixes = NAMES("dma_fence_", "dma_resv_wait",
                                                   "drm_syncobj_array_wait", "i915_request_wait")},
};

static const GpuRuntime runtimes[] = {
    {"libpocl*", "OpenCL", RUNTIME_CPU_DRIVER, false},
    {"libintelocl.so*", "OpenCL", RUNTIME_CPU_DRIVER, false},
    {"liboclgrind*", "OpenCL", RUNTIME_CPU_DRIVER, false},
    {"libRusticlOpenCL.so*", "OpenCL", RUNTIME_CPU_DRIVER, false},
    {"libMesaOpenCL.so*", "OpenCL", RUNTIME_DRIVER, false},
    {"libnvidia-opencl.so*", "OpenCL", RUNTIME_DRIVER, false},
    {"libamdocl*", "OpenCL", RUNTIME_DRIVER, false},
    {"libigdrcl*", "OpenCL", RUNTIME_DRIVER, false},
    {"libOpenCL.so*", "OpenCL", RUNTIME_LOADER, false},
    {"libvulkan_lvp.so*", "Vulkan", RUNTIME_CPU_DRIVER, false},
    {"libvk_swiftshader.so*", "Vulkan", RUNTIME_CPU_DRIVER, false},
    {"libvulkan_*", "Vulkan", RUNTIME_DRIVER, false},
    {"amdvlk*", "Vulkan", RUNTIME_DRIVER, false},
    {"libvulkan.so*", "Vulkan", RUNTIME_LOADER, false},
    {"*_dri.so", "OpenGL", RUNTIME_CPU_DRIVER, false},
    {"libgallium*", "OpenGL", RUNTIME_CPU_DRIVER, false},
    {"libOSMesa.so*", "OpenGL", RUNTIME_CPU_DRIVER, false},
    {"libGLX_nvidia.so*", "OpenGL", RUNTIME_DRIVER, true},
    {"libEGL_nvidia.so*", "OpenGL", RUNTIME_DRIVER, true},
    {"libGLX_*", "OpenGL", RUNTIME_DRIVER, false},
    {"libEGL_*", "OpenGL", RUNTIME_DRIVER, false},
    {"libnvidia-*glcore.so*", "OpenGL", RUNTIME_DRIVER, true},
    {"libGL.so*", "OpenGL", RUNTIME_LOADER, false},
    {"libGLX.so*", "OpenGL", RUNTIME_LOADER, false},
    {"libEGL.so*", "OpenGL", RUNTIME_LOADER, false},
    {"libcuda.so*", "CUDA", RUNTIME_DRIVER, false},
    {"libcudart*", "CUDA", RUNTIME_LOADER, false},
    {"libnccl.so*", "CUDA", RUNTIME_LOADER, false},
    {"libamdhip64.so*", "HIP", RUNTIME_DRIVER, false},
    {"libhsa-runtime64.so*", "HIP", RUNTIME_DRIVER, false},
    {"librccl.so*", "HIP", RUNTIME_LOADER, false},
    {"libze_intel_gpu.so*", "Level Zero", RUNTIME_DRIVER, false},
};

/* Every library of every process is tried, and fnmatch is slow to say no. */
static bool could_match(const char *pattern, const char *file)
{
    return strncmp(pattern, file, strcspn(pattern, "*")) == 0;
}

const GpuRuntime *gpu_runtime_find(const char *path)
{
    const char *file = text_basename(path);
    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
        if (could_match(runtimes[i].file_pattern, file) &&
            fnmatch(runtimes[i].file_pattern, file, 0) == 0)
            return &runtimes[i];
    return nullptr;
}

bool library_has_role(const char *module, LibraryRole roles)
{
    const char *file = text_basename(module ?: "");
    for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++)
        if (libraries[i].role & roles && text_starts_with_any(file, libraries[i].prefixes))
            return true;
    return false;
}

bool maps_have_library(const Maps *maps, LibraryRole roles)
{
    for (size_t i = 0; maps && i < maps->count; i++)
        if (maps->items[i].executable && library_has_role(maps->items[i].path, roles))
            return true;
    return false;
}

const char *function_get_plain_name(const char *function)
{
    return function && g_str_has_prefix(function, "PMPI_") ? function + 1 : function ?: "";
}

bool function_has_role(const char *function, FunctionRole roles)
{
    const char *name = function_get_plain_name(function);
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
        if (functions[i].role & roles &&
            ((functions[i].prefixes && text_starts_with_any(name, functions[i].prefixes)) ||
             (functions[i].parts && text_contains_any(name, functions[i].parts))))
            return true;
    return false;
}

static bool kernel_stack_has_role(const GPtrArray *stack, FunctionRole role)
{
    for (guint i = 0; stack && i < stack->len; i++)
        if (function_has_role(stack->pdata[i], role))
            return true;
    return false;
}

bool kernel_stack_is_in_gpu_driver(const GPtrArray *stack)
{
    return kernel_stack_has_role(stack, FUNCTION_KERNEL_GPU_DRIVER);
}

bool kernel_stack_waits_for_fence(const GPtrArray *stack)
{
    return kernel_stack_has_role(stack, FUNCTION_KERNEL_FENCE_WAIT);
}
