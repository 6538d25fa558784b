/* Has the kernel load one ProbeSet. With bpftool's light skeletons the kernel relocates the
 * programs from the types that it already holds; libbpf would first spend 20 ms and 10 MB parsing
 * them. */
#pragma once

#include <glib.h>

enum {
    LOADED_TRACED_COUNT = 2,
    LOADED_ALWAYS_COUNT = 5,
};

typedef struct {
    const char *name;
    int fd;
    int link; /* 0 while it is detached. */
} Program;

/* Descriptors; 0 for what the set lacks. */
typedef struct {
    int read_threads, read_handlers, watched, activities, tables;
    int start_history, read_history, histories, scopes;
    Program traced[LOADED_TRACED_COUNT]; /* Attached only during a capture; the exit comes first. */
    Program always[LOADED_ALWAYS_COUNT];
    bool has_fentry;
} Loaded;

[[nodiscard]] bool loader_load(int set, Loaded *loaded, GError **error);
/* Attaches all `count` programs or none. */
[[nodiscard]] bool loader_attach(Program *programs, size_t count, GError **error);
void loader_detach(Program *programs, size_t count);
void loader_unload(Loaded *loaded);
