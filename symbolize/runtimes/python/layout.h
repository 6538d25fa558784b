/* Where each supported CPython keeps what a stack is made of, in bytes from each object's start. */
#pragma once

#include "lib/procfs/memory.h"

typedef struct {
    unsigned minor;
    uint64_t first_interpreter; /* In the runtime. */
    uint64_t next_interpreter, first_thread;
    uint64_t gil; /* In the runtime; from 3.12, a pointer in the interpreter. */
    uint64_t next_thread, thread_id;
    /* A thread points to its newest frame, to the record that the evaluation loop keeps on the C
     * stack, or to both. */
    uint64_t thread_frame, thread_cframe;
    uint64_t cframe_frame, cframe_previous;
    uint64_t frame_previous, frame_code, frame_position;
    uint64_t frame_entry; /* 3.11's is_entry; from 3.12, the frame's owner. */
    uint64_t code_file, code_name, code_first_line, code_lines, code_instructions;
    uint64_t ascii_size;
} PythonLayout;

/* Fails unless what is at `runtime` is consistent with a version that we know. */
bool python_layout_find(const Memory *memory, uint64_t runtime, PythonLayout *layout);
