#include "lib/model/descriptor.h"

#include <stdlib.h>
#include <string.h>

void descriptor_clear(void *descriptor)
{
    g_free(((Descriptor *)descriptor)->target);
}

static int compare_fd(const void *key, const void *item)
{
    int fd = *(const int *)key;
    int other = ((const Descriptor *)item)->fd;
    return (fd > other) - (fd < other);
}

const Descriptor *descriptors_find(const GArray *descriptors, int fd)
{
    if (!descriptors || descriptors->len == 0)
        return nullptr;
    return bsearch(&fd, descriptors->data, descriptors->len, sizeof(Descriptor), compare_fd);
}

uint64_t descriptor_inode(const Descriptor *descriptor, const char *kind)
{
    if (!descriptor || !g_str_has_prefix(descriptor->target, kind))
        return 0;
    const char *rest = descriptor->target + strlen(kind);
    return g_str_has_prefix(rest, ":[") ? strtoull(rest + 2, nullptr, 10) : 0;
}

bool descriptor_is_anonymous(const Descriptor *descriptor, const char *kind)
{
    return descriptor && g_str_has_prefix(descriptor->target, "anon_inode:") &&
           strstr(descriptor->target, kind);
}

GArray *descriptors_new(void)
{
    GArray *descriptors = g_array_new(FALSE, FALSE, sizeof(Descriptor));
    g_array_set_clear_func(descriptors, descriptor_clear);
    return descriptors;
}
