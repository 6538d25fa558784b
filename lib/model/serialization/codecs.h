/* The parts of a snapshot's serialization. Renaming a member that they list changes the format. */
#pragma once

#include "lib/base/codec.h"
#include "lib/model/snapshot.h"

/* The context of these codecs. Frames share locations, so they refer to them by index. */
typedef struct {
    Snapshot *snapshot;
    GPtrArray *locations;
    GHashTable *location_indexes; /* Encoding: a CodeLocation to its index plus 1. */
    GHashTable *threads;          /* Decoding: an id to a Thread of the current process. */
    unsigned agent_count;
} SnapshotContext;

extern const Codec location_codec, location_reference_codec, stack_codec, sample_codec,
    hot_spot_codec, required_registers_codec;
extern const Codec thread_codec;
extern const Codec process_codec;
/* Of a pointer to one. */
extern const Codec agent_state_codec, client_traits_codec;
extern const Codec gpu_use_codec, gpu_event_codec, device_state_codec, fence_codec;
