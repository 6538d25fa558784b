#include "probes/loader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "fentry.skel.h"
#include "fentry_32.skel.h"
#include "history.skel.h"
#include "lib/abi/probe-records.h"
#include "lib/base/error.h"
#include "reader.skel.h"
#include "tracepoints.skel.h"

#define PROGRAM_FD(name) skeleton->progs.name.prog_fd
#define PROGRAM(name) {#name, .fd = PROGRAM_FD(name)}
#define READER_FDS                                                                                 \
    .read_threads = PROGRAM_FD(read_threads), .watched = skeleton->maps.watched.map_fd,            \
    .activities = skeleton->maps.activities.map_fd, .tables = skeleton->maps.tables.map_fd
#define COUNTER_FDS                                                                                \
    READER_FDS, .read_handlers = PROGRAM_FD(read_handlers), .traced[0] = PROGRAM(call_exit),       \
                                                            .always[0] = PROGRAM(signal_deliver)
#define FENTRY_FDS                                                                                 \
    COUNTER_FDS, .always[1] = PROGRAM(ioctl_enter), .always[2] = PROGRAM(ioctl_exit),              \
                 .has_fentry = true

/* The descriptors outlive their skeleton. */
#define DEFINE_LOAD(set, ...)                                                                      \
    static int load_##set(Loaded *loaded)                                                          \
    {                                                                                              \
        struct set *skeleton = set##__open();                                                      \
        int result = skeleton ? set##__load(skeleton) : -ENOMEM;                                   \
        if (result == 0)                                                                           \
            *loaded = (Loaded){__VA_ARGS__};                                                       \
        skel_free(skeleton);                                                                       \
        return result;                                                                             \
    }
DEFINE_LOAD(reader, READER_FDS)
DEFINE_LOAD(tracepoints, COUNTER_FDS, .traced[1] = PROGRAM(call_enter))
DEFINE_LOAD(fentry, FENTRY_FDS)
DEFINE_LOAD(fentry_32, FENTRY_FDS, .always[3] = PROGRAM(ioctl_enter_32),
            .always[4] = PROGRAM(ioctl_exit_32))
DEFINE_LOAD(history, .start_history = PROGRAM_FD(start_history),
            .read_history = PROGRAM_FD(read_history), .histories = skeleton->maps.histories.map_fd,
            .scopes = skeleton->maps.scopes.map_fd, .always[0] = PROGRAM(note_new_thread),
            .always[1] = PROGRAM(note_wake_up), .always[2] = PROGRAM(note_failed_child))

bool loader_load(int set, Loaded *loaded, GError **error)
{
    static int (*const loads[])(Loaded *) = {
        [PROBE_SET_READER] = load_reader,   [PROBE_SET_TRACEPOINTS] = load_tracepoints,
        [PROBE_SET_FENTRY] = load_fentry,   [PROBE_SET_FENTRY_32] = load_fentry_32,
        [PROBE_SET_HISTORY] = load_history,
    };
    int result = loads[set](loaded);
    errno = -result;
    return result == 0 || fail_errno(error, "bpf_load_and_run of the BPF programs failed");
}

static void close_descriptor(int *fd)
{
    if (*fd > 0)
        close(*fd);
    *fd = 0;
}

bool loader_attach(Program *programs, size_t count, GError **error)
{
    for (Program *program = programs; program < programs + count; program++) {
        if (program->fd == 0 || program->link > 0)
            continue;
        program->link = bpf_raw_tracepoint_open(nullptr, program->fd);
        if (program->link < 0) {
            fail_errno(error, "bpf_raw_tracepoint_open of %s failed", program->name);
            loader_detach(programs, count);
            return false;
        }
    }
    return true;
}

void loader_detach(Program *programs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        close_descriptor(&programs[i].link);
}

static void unload_programs(Program *programs, size_t count)
{
    loader_detach(programs, count);
    for (size_t i = 0; i < count; i++)
        close_descriptor(&programs[i].fd);
}

void loader_unload(Loaded *loaded)
{
    unload_programs(loaded->traced, LOADED_TRACED_COUNT);
    unload_programs(loaded->always, LOADED_ALWAYS_COUNT);
    close_descriptor(&loaded->read_threads);
    close_descriptor(&loaded->read_handlers);
    close_descriptor(&loaded->watched);
    close_descriptor(&loaded->activities);
    close_descriptor(&loaded->tables);
    close_descriptor(&loaded->start_history);
    close_descriptor(&loaded->read_history);
    close_descriptor(&loaded->histories);
    close_descriptor(&loaded->scopes);

    *loaded = (Loaded){};
}
