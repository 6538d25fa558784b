#include "symbolize/runtimes/python/layout.h"

#include <string.h>

enum {
    /* In every version, a thread's third word is its interpreter. */
    THREAD_INTERPRETER = 16,
};

/* From each release's own headers, for a default x86-64 build. */
static const PythonLayout fixed_layouts[] = {
    {.minor = 10,
     .first_interpreter = 32,
     .first_thread = 8,
     .gil = 352,
     .next_thread = 8,
     .thread_id = 176,
     .thread_frame = 24,
     .thread_cframe = 48,
     .cframe_previous = 8,
     .frame_previous = 24,
     .frame_code = 32,
     .frame_position = 96,
     .code_file = 104,
     .code_name = 112,
     .code_first_line = 40,
     .code_lines = 120,
     .ascii_size = 48},
    {.minor = 11,
     .first_interpreter = 40,
     .first_thread = 16,
     .gil = 360,
     .next_thread = 8,
     .thread_id = 152,
     .thread_cframe = 56,
     .cframe_frame = 8,
     .cframe_previous = 16,
     .frame_previous = 48,
     .frame_code = 32,
     .frame_position = 56,
     .frame_entry = 68,
     .code_file = 112,
     .code_name = 120,
     .code_first_line = 72,
     .code_lines = 136,
     .code_instructions = 184,
     .ascii_size = 48},
    {.minor = 12,
     .first_interpreter = 40,
     .first_thread = 72,
     .gil = 384,
     .next_thread = 8,
     .thread_id = 136,
     .thread_cframe = 56,
     .cframe_previous = 8,
     .frame_previous = 8,
     .frame_position = 56,
     .frame_entry = 70,
     .code_file = 112,
     .code_name = 120,
     .code_first_line = 68,
     .code_lines = 136,
     .code_instructions = 192,
     .ascii_size = 40},
};

/* From 3.13 the runtime starts with a table of its own offsets. These say where in that table each
 * one is. */
static const PythonLayout table_layouts[] = {
    {.minor = 13,
     .first_interpreter = 40,
     .next_interpreter = 64,
     .first_thread = 72,
     .gil = 112,
     .next_thread = 168,
     .thread_id = 192,
     .thread_frame = 184,
     .frame_previous = 232,
     .frame_code = 240,
     .frame_position = 248,
     .frame_entry = 264,
     .code_file = 280,
     .code_name = 288,
     .code_first_line = 312,
     .code_lines = 304,
     .code_instructions = 344,
     .ascii_size = 560},
    {.minor = 14,
     .first_interpreter = 40,
     .next_interpreter = 64,
     .first_thread = 72,
     .gil = 120,
     .next_thread = 192,
     .thread_id = 216,
     .thread_frame = 208,
     .frame_previous = 256,
     .frame_code = 264,
     .frame_position = 272,
     .frame_entry = 288,
     .code_file = 320,
     .code_name = 328,
     .code_first_line = 352,
     .code_lines = 344,
     .code_instructions = 384,
     .ascii_size = 640},
};

static bool holds_together(const Memory *memory, uint64_t runtime, const PythonLayout *layout)
{
    uint64_t interpreter = memory_word(memory, runtime + layout->first_interpreter);
    uint64_t thread = memory_word(memory, interpreter + layout->first_thread);
    return interpreter && memory_word(memory, thread + THREAD_INTERPRETER) == interpreter;
}

static PythonLayout read_table(const Memory *memory, uint64_t runtime, PythonLayout layout)
{
    uint64_t *const fields[] = {&layout.first_interpreter, &layout.next_interpreter,
                                &layout.first_thread,      &layout.gil,
                                &layout.next_thread,       &layout.thread_id,
                                &layout.thread_frame,      &layout.frame_previous,
                                &layout.frame_code,        &layout.frame_position,
                                &layout.frame_entry,       &layout.code_file,
                                &layout.code_name,         &layout.code_first_line,
                                &layout.code_lines,        &layout.code_instructions,
                                &layout.ascii_size};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        *fields[i] = memory_word(memory, runtime + *fields[i]);
    return layout;
}

bool python_layout_find(const Memory *memory, uint64_t runtime, PythonLayout *layout)
{
    struct {
        char cookie[8];
        uint64_t version, is_free_threaded;
    } table = {};
    (void)memory_read(memory, runtime, &table, sizeof(table));
    bool has_table = memcmp(table.cookie, "xdebugpy", sizeof(table.cookie)) == 0;
    for (size_t i = 0; has_table && !table.is_free_threaded && i < G_N_ELEMENTS(table_layouts); i++)
        if (table.version >> 16 == 0x300 + table_layouts[i].minor) {
            *layout = read_table(memory, runtime, table_layouts[i]);
            return holds_together(memory, runtime, layout);
        }
    /* A stripped static build has no symbol for its version, but only one layout fits. */
    for (size_t i = 0; !has_table && i < G_N_ELEMENTS(fixed_layouts); i++)
        if (holds_together(memory, runtime, &fixed_layouts[i])) {
            *layout = fixed_layouts[i];
            return true;
        }
    return false;
}
