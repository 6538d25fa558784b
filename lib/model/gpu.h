/* What is recorded of GPUs, and of the processes that use them. */
#pragma once

#include "lib/model/descriptor.h"

typedef struct {
    const char *path, *driver; /* Interned, as are the other strings. */
    dev_t number;
    int card; /* The N of its /dev/dri/cardN; -1 if it is no DRM device. */
    /* From sysfs, and read only for a bundle; each may be NULL. */
    const char *version, *pci_slot, *pci_id, *pci_subsystem, *power, *pci_power;
} GpuDevice;
/* NULL if the descriptor, which may be NULL, is none of them. */
const GpuDevice *gpu_device_of(const GArray *devices, const Descriptor *descriptor);

enum {
    MAX_ENGINES = 32,
    MAX_REGIONS = 16
};

typedef struct {
    char name[48];
    double busy;     /* Nanoseconds, or cycles. */
    double elapsed;  /* Cycles; 0 where `busy` is in nanoseconds. */
    double capacity; /* How many engines of this name there are. */
} EngineUse;

typedef struct {
    char name[48];
    double bytes;
} RegionUse;

typedef struct {
    double time; /* 0 if nothing has been read. */
    unsigned clients;
    unsigned engine_count, region_count;
    EngineUse engines[MAX_ENGINES];
    RegionUse regions[MAX_REGIONS]; /* What is resident. */
} GpuUse;

typedef struct {
    char driver[32];   /* "" if the source does not say. */
    char bus_id[64];   /* The device's name in sysfs; "" if the source does not say. */
    char meaning[200]; /* A clause: "a job timed out". */
    bool is_hang; /* Work hung or was lost, as opposed to an error that the program is told of. */
    pid_t pid;    /* The process or thread whose work failed; 0 if unknown. */
    bool mentions_process; /* The text identifies a process, which need not be `pid`. */
    bool is_continuation;  /* The text only names the process of the preceding message. */
    bool accepts_continuation;
} GpuEvent;

typedef enum {
    DISPLAY_NONE,
    DISPLAY_X,
    DISPLAY_WAYLAND,
} DisplayRole;

typedef struct {
    GPtrArray *apis; /* Constant strings. */
    GArray *devices; /* GpuDevice */
    DisplayRole display;
    int wayland_epoll_fd; /* Of a compositor: watches its socket and its clients. Only for capture.
                           */
} ClientTraits;
void client_traits_free(ClientTraits *traits);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ClientTraits, client_traits_free)

typedef enum {
    DEVICE_UNKNOWN,
    DEVICE_IDLE,
    DEVICE_BUSY, /* So is one with a job that has hung. */
    DEVICE_FAULTED,
} DeviceState;

/* One that has not been signalled. */
typedef struct {
    int fd;
    char name[72];
} Fence;
