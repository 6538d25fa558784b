#include "lib/model/wait.h"

#include <math.h>

#define WAIT_KIND_ROW(constant, name, variant, traits) [constant] = {variant, traits},
static const struct {
    WaitVariant variant;
    unsigned traits;
} kinds[] = {WAIT_KINDS(WAIT_KIND_ROW)};

static const Wait empty_wait;

void wait_clear(Wait *wait)
{
    g_clear_pointer(&wait->peers, g_array_unref);
    *wait = empty_wait;
    wait->timeout = INFINITY;
}

WaitVariant wait_get_variant(const Wait *wait)
{
    return kinds[wait->kind].variant;
}

bool wait_is_for_lock(const Wait *wait)
{
    return kinds[wait->kind].traits & TRAIT_LOCK;
}

bool wait_is_opaque(const Wait *wait)
{
    return kinds[wait->kind].traits & TRAIT_OPAQUE;
}

const FutexWait *wait_get_futex(const Wait *wait)
{
    return wait_get_variant(wait) == VARIANT_FUTEX ? &wait->futex : &empty_wait.futex;
}

const DescriptorWait *wait_get_descriptors(const Wait *wait)
{
    return wait_get_variant(wait) == VARIANT_DESCRIPTORS ? &wait->descriptors
                                                         : &empty_wait.descriptors;
}

const DeviceWait *wait_get_device(const Wait *wait)
{
    return wait_get_variant(wait) == VARIANT_DEVICE ? &wait->device : &empty_wait.device;
}

Wait wait_copy_concealed(const Wait *wait)
{
    Wait copy = empty_wait;
    copy.kind = wait->kind;
    copy.timeout = wait->timeout;
    copy.owner = wait->owner;
    copy.is_open_ended = wait->is_open_ended;
    copy.is_demanding = wait->is_demanding;
    switch (wait_get_variant(wait)) {
    case VARIANT_FUTEX:
        copy.futex.is_shared = wait->futex.is_shared;
        copy.futex.owner_changed = wait->futex.owner_changed;
        break;
    case VARIANT_DESCRIPTORS:
        copy.descriptors = wait->descriptors;
        copy.descriptors.type = AWAITED_UNKNOWN;
        copy.descriptors.path = nullptr;
        break;
    case VARIANT_NONE:
    case VARIANT_DEVICE:
        break;
    }
    return copy;
}
