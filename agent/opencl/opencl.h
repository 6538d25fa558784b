/* What the parts of the OpenCL layer share. */
#pragma once

#include <CL/cl_icd.h>

#include "agent/calls.h"

/* The layer or loader below. */
extern const cl_icd_dispatch *below;

typedef struct Entry Entry;
/* Calls the driver, and records what came of it. */
typedef Word (*Handler)(const Entry *entry, Call *call, Word *arguments);

/* Positions of arguments count from 0, where none of these can be, so 0 stands for none. */
struct Entry {
    AgentName name;
    size_t offset; /* In the dispatch table. */
    Handler handler;
    uint8_t status_at; /* If the status is not the result. */
    uint8_t waits_at;  /* The number of events to wait for; the list and the new event follow. */
    uint8_t blocks_at;
};

Word opencl_forward(const Entry *entry, Call *call, Word *arguments);
cl_int opencl_status(const Entry *entry, const Word *arguments, Word result);
const char *opencl_error_name(cl_int status);

/* Objects. */
Word opencl_create_context(const Entry *entry, Call *call, Word *arguments);
Word opencl_create_queue(const Entry *entry, Call *call, Word *arguments);
Word opencl_retain(const Entry *entry, Call *call, Word *arguments);
Word opencl_release(const Entry *entry, Call *call, Word *arguments);
Word opencl_create_user_event(const Entry *entry, Call *call, Word *arguments);
Word opencl_retain_event(const Entry *entry, Call *call, Word *arguments);
Word opencl_release_event(const Entry *entry, Call *call, Word *arguments);
Word opencl_build(const Entry *entry, Call *call, Word *arguments);

/* Work. */
Word opencl_enqueue(const Entry *entry, Call *call, Word *arguments);
Word opencl_launch(const Entry *entry, Call *call, Word *arguments);
/* Enters the call and makes the launch, if it continues the open batch. */
bool opencl_launch_again(const Entry *entry, Call *call, Word *arguments, Word *result);
Word opencl_finish(const Entry *entry, Call *call, Word *arguments);
Word opencl_wait_for_events(const Entry *entry, Call *call, Word *arguments);
Word opencl_old_barrier(const Entry *entry, Call *call, Word *arguments);
Word opencl_old_marker(const Entry *entry, Call *call, Word *arguments);

/* Events. */
Word opencl_set_user_event(const Entry *entry, Call *call, Word *arguments);
Word opencl_set_callback(const Entry *entry, Call *call, Word *arguments);
Word opencl_get_event_info(const Entry *entry, Call *call, Word *arguments);

#define ENTRY_IS(entry, function) ((entry)->offset == offsetof(cl_icd_dispatch, function))
