/* All that is known of libraries and their functions by name. */
#pragma once

#include <glib.h>

#include "lib/model/maps.h"

typedef enum {
    LIBRARY_SYSTEM = 1 << 0, /* The C and C++ libraries, the dynamic linker and the vDSO. */
    LIBRARY_AGENT = 1 << 1,
    LIBRARY_VULKAN_LAYER = 1 << 2,
    LIBRARY_THREAD_POOL = 1 << 3,
    LIBRARY_MESSAGING = 1 << 4, /* Through which the ranks of a job communicate. */
    LIBRARY_EVENT_LOOP = 1 << 5,
    LIBRARY_PYTHON_MESSAGING = 1 << 6, /* By the source file of a Python frame. */
    LIBRARY_FRAMEWORK = 1 << 7,        /* Its frames say little of the program built on it. */
    LIBRARY_WINDOWS = 1 << 8,          /* Only a program with windows loads it. */
    LIBRARY_DISPLAY_CLIENT = 1 << 9,
    LIBRARY_BUS = 1 << 10, /* Speaks D-Bus. */
} LibraryRole;

/* Whether it has any of `roles`. `module` is a path or a file name, and may be NULL. */
bool library_has_role(const char *module, LibraryRole roles);

/* `maps` may be NULL. */
bool maps_have_library(const Maps *maps, LibraryRole roles);

typedef enum {
    FUNCTION_OWNED_LOCK = 1 << 0, /* A lock of glibc's that records its owner. */
    FUNCTION_SPIN_LOCK = 1 << 1,
    FUNCTION_CONDITION = 1 << 2,
    FUNCTION_BARRIER = 1 << 3,
    FUNCTION_ONCE = 1 << 4,
    FUNCTION_STATIC_GUARD = 1 << 5,
    FUNCTION_SEMAPHORE = 1 << 6,
    FUNCTION_ALLOCATOR = 1 << 7,
    FUNCTION_POLLING_CALL = 1 << 8, /* A system call that a loop can repeat to no effect. */
    FUNCTION_DISPLAY_ROUND_TRIP = 1 << 9,
    FUNCTION_PRESENT_WAIT = 1 << 10,
    FUNCTION_MESSAGING = 1 << 11,
    FUNCTION_MESSAGING_POLL = 1 << 12, /* Returns at once, so its loop may be caught anywhere. */
    FUNCTION_KERNEL_GPU_DRIVER = 1 << 13,
    FUNCTION_KERNEL_FENCE_WAIT = 1 << 14,
    FUNCTION_FINALIZE = 1 << 15,
    FUNCTION_OWNERLESS_LOCK = 1 << 16,
    FUNCTION_EVENT_DISPATCH = 1 << 17, /* An event loop calls the program through it. */
    FUNCTION_EVENT_READER = 1 << 18,
    FUNCTION_BUS_CALL = 1 << 19,  /* Waits for a D-Bus reply. */
    FUNCTION_FULL_LOOP = 1 << 20, /* Handles all of its thread's events, even if it is nested. */
    FUNCTION_JOIN = 1 << 21,
    FUNCTION_RESULT_WAIT = 1 << 22,
    FUNCTION_QUEUE_WAIT = 1 << 23,
    FUNCTION_EVENT_SEARCH = 1 << 24, /* Blocks until an event matches a predicate. */
    FUNCTION_WAYLAND_DISPATCH = 1 << 25,
} FunctionRole;

/* Whether it has any of `roles`. `function` may be NULL. */
bool function_has_role(const char *function, FunctionRole roles);
/* MPI's functions have a second name for profilers. "" for NULL. */
const char *function_get_plain_name(const char *function);
/* Substrings of function and file names that occur in a program's collective calls, but never on
 * the stacks of a messaging library's own threads. Ends with NULL. */
extern const char *const collective_call_markers[];

/* `stack` is an array of function names, and may be NULL. */
bool kernel_stack_is_in_gpu_driver(const GPtrArray *stack);
bool kernel_stack_waits_for_fence(const GPtrArray *stack);

typedef enum {
    RUNTIME_DRIVER,     /* Makes a process a GPU client. */
    RUNTIME_CPU_DRIVER, /* A driver that runs its work on threads when there is no device. */
    RUNTIME_LOADER,     /* Only passes calls on to a driver. */
} RuntimeRole;

typedef struct {
    const char *file_pattern;
    const char *api;
    RuntimeRole role;
    bool is_also_vulkan; /* One library implements both `api` and Vulkan. */
} GpuRuntime;

const GpuRuntime *gpu_runtime_find(const char *path);
