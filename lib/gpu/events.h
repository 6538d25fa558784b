/* What GPU drivers say in the kernel log, in uevents and in their dumps when something goes wrong.
 */
#pragma once

#include "lib/model/gpu.h"

/* A fault explains a wait for this long after it. */
static constexpr double FAULT_SECONDS = 60;

/* `record` is a whole record of /dev/kmsg: header, text and device fields. */
bool gpu_event_from_log(const char *record, GpuEvent *event);
/* `fields` are those of a uevent, one on each line. */
bool gpu_event_from_uevent(const char *fields, GpuEvent *event);
/* `head` is the start of the dump. The caller sets `bus_id`. */
void gpu_event_from_dump(const char *driver, const char *head, GpuEvent *event);
/* Whether `devices`, an array of GpuDevice or NULL, includes the device of `event`. */
bool gpu_event_matches_devices(const GpuEvent *event, const GArray *devices);

/* A kernel log record that a GPU driver wrote. */
typedef struct {
    double time;
    char text[2048];
    bool is_event;
    GpuEvent event;
} GpuLogEntry;

/* Replaces `entry`, which is zeroed or holds the previous result, with `record`. Returns false and
 * leaves `entry` unchanged if no GPU driver wrote `record`. */
bool gpu_log_parse_record(const char *record, GpuLogEntry *entry);
/* The next record of /dev/kmsg, opened without blocking; NULL when there are no more. */
char *kernel_log_read_record(int fd);
