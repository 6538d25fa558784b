/* A captured process, with the handles that outlive the worker's privileges. */
#pragma once

#include "lib/model/snapshot.h"
#include "lib/procfs/memory.h"

/* The file behind a mapping of code: open, or mapped if descriptors are scarce, or neither. */
typedef struct {
    int fd;      /* May be -1. */
    void *image; /* Read-only; may be NULL. */
    size_t size;
} MappedFile;

typedef struct {
    Process *process;
    Memory memory;
    int root;          /* Its root directory, or -1. */
    MappedFile *files; /* One for each of the first `file_count` mappings. */
    int file_count;
    GError *read_failure; /* The first failed read of its threads that was not due to an exit. */
} Target;
void target_close_files(Target *target);
/* Leaves nothing through which its memory could be read. */
void target_close_handles(Target *target);
