/* A process's open files. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int fd;
    char *target; /* A path, or text such as "pipe:[1234]". */
    dev_t device; /* For a character device under /dev, else 0. */
} Descriptor;

void descriptor_clear(void *descriptor);
/* An empty array of Descriptor, to be kept in the order of their numbers. */
GArray *descriptors_new(void);
const Descriptor *descriptors_find(const GArray *descriptors, int fd);
/* The inode in "kind:[inode]", or 0 if the descriptor is of another kind. */
uint64_t descriptor_inode(const Descriptor *descriptor, const char *kind);
bool descriptor_is_anonymous(const Descriptor *descriptor, const char *kind);
