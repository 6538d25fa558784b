#include "tests/unit/support/snapshot-generator.h"

#include <math.h>
#include <signal.h>

#include "lib/base/each.h"
#include "lib/base/pids.h"
#include "lib/model/libraries.h"

enum {
    FIRST_PID = 100,
    /* Thread ids follow their process's. */
    PID_STEP = 10,
    MAX_PROCESS_COUNT = 4,
    MAX_THREAD_COUNT = 4,
    RECORD_COUNT = 6,
};

#define WAIT_KIND_ELEMENT(constant, ...) constant,
static const WaitKind wait_kinds[] = {WAIT_KINDS(WAIT_KIND_ELEMENT)};
#define CHOOSE(array) (array)[draw(G_N_ELEMENTS(array))]

static GRand *generator;

static int draw(size_t limit)
{
    return g_rand_int_range(generator, 0, (int)limit);
}

static bool is_one_in(size_t count)
{
    return draw(count) == 0;
}

/* It may be of no process in the snapshot. */
static pid_t draw_pid(void)
{
    return FIRST_PID + PID_STEP * draw(MAX_PROCESS_COUNT);
}

static CodeLocation *add_location(Snapshot *snapshot)
{
    static const char *const modules[] = {
        "/bin/app",          "/bin/app",          "/lib/libc.so.6",      "/lib/libcuda.so.1",
        "/lib/libpocl.so.2", "/lib/libmpi.so.40", "/lib/libdbus-1.so.3", nullptr};
    static const char *const functions[] = {"main",
                                            "pthread_mutex_lock",
                                            "pthread_cond_wait",
                                            "sem_wait",
                                            "malloc",
                                            "sched_yield",
                                            "xcb_wait_for_reply",
                                            "MPI_Barrier",
                                            "std::thread::join",
                                            "exit",
                                            "g_mutex_lock",
                                            "g_main_context_dispatch",
                                            nullptr};
    CodeLocation *location = g_new0(CodeLocation, 1);
    location->module = g_intern_string(CHOOSE(modules));
    location->function = g_intern_string(CHOOSE(functions));
    location->address = location->offset = location->function_offset = (uint64_t)draw(4);
    location->in_gpu_runtime = location->module && gpu_runtime_find(location->module);
    g_ptr_array_add(snapshot->locations, location);
    return location;
}

static void generate_wait(Wait *wait, pid_t pid)
{
    static const double timeouts[] = {INFINITY, INFINITY, INFINITY, INFINITY, 0.1, 20, 9000};
    wait->kind = CHOOSE(wait_kinds);
    wait->timeout = CHOOSE(timeouts);
    wait->is_open_ended = is_one_in(8);
    wait->is_demanding = is_one_in(2);
    wait->runtime_purpose = is_one_in(4) ? draw(PURPOSE_LOCK + 1) : PURPOSE_UNKNOWN;
    for (int i = draw(3); i > 0; i--) {
        pid_t peer = draw_pid();
        if (peer != pid || is_one_in(8))
            pids_add(&wait->peers, peer);
    }
    switch (wait_get_variant(wait)) {
    case VARIANT_FUTEX:
        wait->owner = is_one_in(3) ? 0 : (is_one_in(4) ? draw_pid() : pid) + draw(MAX_THREAD_COUNT);
        wait->futex = (FutexWait){.address = 0x1000, .is_shared = wait->peers != nullptr};
        break;
    case VARIANT_DESCRIPTORS:
        wait->descriptors = (DescriptorWait){.type = draw(AWAITED_EMPTY_SET + 1),
                                             .socket = (uint64_t)draw(3),
                                             .is_on_streams = is_one_in(2),
                                             .is_event_loop = is_one_in(4)};
        break;
    case VARIANT_DEVICE:
        wait->device = (DeviceWait){.ioctl_name = is_one_in(2) ? "DRM_IOCTL_MODE_ATOMIC" : nullptr,
                                    .is_for_work = is_one_in(2),
                                    .has_timeout_argument = is_one_in(2)};
        break;
    case VARIANT_NONE:
        break;
    }
}

static void generate_samples(Snapshot *snapshot, Thread *thread)
{
    bool advances = is_one_in(4);
    bool is_in_kernel = is_one_in(6);
    thread->last.cpu_ns = 300000000;
    thread->vectors = is_one_in(4) ? VECTORS_CHANGING : VECTORS_SAME;
    thread->samples = g_array_new(FALSE, TRUE, sizeof(Sample));
    for (int i = draw(3) * 24; i > 0; i--) {
        Sample sample = {.registers.abi = abi_get(0), .in_kernel = is_in_kernel};
        registers_set(&sample.registers, 0, advances ? g_rand_int(generator) : 1);
        g_array_append_val(thread->samples, sample);
    }
    thread->hot_spots = g_array_new(FALSE, TRUE, sizeof(HotSpot));
    g_array_append_val(thread->hot_spots, ((HotSpot){add_location(snapshot), 10}));
}

static void generate_activity(Thread *thread)
{
    struct thread_activity *activity = &thread->last.activity;
    thread->last.timeslices = 5;
    thread->has_moved = is_one_in(6);
    activity->calls[draw(CALL_KINDS)][draw(CALL_RESULTS)] = (uint32_t)draw(100);
    activity->signals[draw(SIGNAL_COUNT)] = (uint32_t)draw(3);
    activity->path_calls = (uint32_t)draw(2);
    g_strlcpy(activity->path, "/run/flag", sizeof(activity->path));
}

static void generate_history(Thread *thread)
{
    static const double durations[] = {0.01, 0.5, 6, 100};
    WakeHistory *history = &thread->history;
    thread->blocked_seconds = CHOOSE(durations);
    *history = (WakeHistory){.wakers = g_array_new(FALSE, TRUE, sizeof(Waker)),
                             .creator_tid = is_one_in(2) ? thread->process->pid : 0,
                             .age_seconds = CHOOSE(durations),
                             .has_moved_data = is_one_in(4)};
    for (int i = draw(3); i > 0; i--) {
        pid_t pid = is_one_in(2) ? 0 : is_one_in(4) ? draw_pid() : thread->process->pid;
        Waker waker = {.tid = pid ? pid + draw(MAX_THREAD_COUNT) : 0,
                       .pid = pid,
                       .count = 1 + (unsigned)draw(40),
                       .age_seconds = CHOOSE(durations),
                       .first_age_seconds = 200,
                       .resumed_age_seconds = CHOOSE(durations),
                       .longest_gap_seconds = CHOOSE(durations),
                       .is_for_current_wait = !is_one_in(4),
                       .has_exited = pid && is_one_in(3)};
        g_array_append_val(history->wakers, waker);
    }
}

static void generate_thread(Snapshot *snapshot, Process *process, pid_t tid)
{
    static const char states[] = {'S', 'S', 'S', 'S', 'S', 'S', 'S', 'R', 'R', 'D', 'T', 'Z'};
    const ThreadState state = {.tid = tid,
                               .name = "app",
                               .state = CHOOSE(states),
                               .registers.abi = abi_get(0),
                               .call.kind = draw(CALL_KINDS),
                               .has_activity = process->counts_calls};
    Thread *thread = snapshot_add_thread(snapshot, process, &state);
    if (state.state == 'R')
        generate_samples(snapshot, thread);
    else
        generate_wait(&thread->wait, process->pid);
    if (state.state == 'R' || is_one_in(5))
        generate_activity(thread);
    if (is_one_in(2))
        generate_history(thread);
    if (state.state == 'D' && is_one_in(2)) {
        thread->kernel_frames = g_ptr_array_new();
        g_ptr_array_add(thread->kernel_frames, (char *)"drm_modeset_lock");
    }
    if (is_one_in(10))
        return;
    thread->stack.frames = g_array_new(FALSE, TRUE, sizeof(Frame));
    for (int i = draw(5); i > 0; i--)
        g_array_append_val(thread->stack.frames,
                           ((Frame){add_location(snapshot), .returns_from_signal = is_one_in(10)}));
}

/* It may be to no record. */
static AgentRef draw_reference(void)
{
    return AGENT_RECORDS + (AgentRef)draw(RECORD_COUNT + 1);
}

static AgentState *generate_agent_state(const Process *process)
{
    AgentState *state = g_new0(AgentState, 1);
    state->used_records = RECORD_COUNT;
    state->histories[1] = (AgentHistory){.key = 1, .runs = 100, .longest_ns = 1000};
    for (size_t i = 0; i < RECORD_COUNT; i++)
        state->records[i] = (AgentRecord){.self = AGENT_RECORDS + i,
                                          .kind = (RecordKind)(1 + draw(RECORD_KINDS - 1)),
                                          .flags = 1U << draw(16),
                                          .launches = 1,
                                          .queue = draw_reference(),
                                          .link = draw_reference(),
                                          .value = (uint64_t)draw(2),
                                          .promised = (uint64_t)draw(3),
                                          .signal = {draw_reference(), 2},
                                          .waits = {{draw_reference(), 2}}};
    for (guint i = 0; i < process->threads->len; i++)
        state->threads[i] = (AgentThread){.tid = process->pid + (pid_t)i,
                                          .flags = (uint32_t)draw(2 * (size_t)CALL_POLLS),
                                          .call_count = 1,
                                          .waits = {{draw_reference(), 1}}};
    return state;
}

static void generate_server(Process *process)
{
    process->traits->display = is_one_in(4) ? DISPLAY_WAYLAND : DISPLAY_X;
    process->has_served = is_one_in(2);
    process_main_thread(process)->was_in_event_loop = is_one_in(2);
    process->connections = g_array_new(FALSE, TRUE, sizeof(Connection));
    for (int i = draw(4); i > 0; i--)
        g_array_append_val(process->connections,
                           ((Connection){draw_pid(), (uint64_t)i - 1, i > 1, !is_one_in(4)}));
}

static void generate_process(Snapshot *snapshot, pid_t pid)
{
    Process *process = snapshot_add_process(snapshot, pid);
    process->stat = (ProcStat){.name = "app",
                               .is_kernel_thread = pid != FIRST_PID && is_one_in(10),
                               .forked_without_exec = is_one_in(4)};
    process->exe = g_strdup("/bin/app");
    if (is_one_in(2))
        process->maps =
            maps_parse(g_strdup("1000-2000 r-xp 00000000 08:01 7 /lib/libgtk-3.so.0\n"));
    process->seconds = is_one_in(20) ? 0 : 0.3;
    process->counts_calls = !is_one_in(4);
    process->is_frozen = is_one_in(40);
    process->awaited_signals = is_one_in(8);
    process->timer_signals = process->has_timer = is_one_in(10);
    process->memory.copy_count = is_one_in(4) ? 0 : MAX_MEMORY_COPIES;
    process->device_state = draw(DEVICE_FAULTED);
    process->traits = g_new(ClientTraits, 1);
    *process->traits = (ClientTraits){
        g_ptr_array_new(), g_array_new(FALSE, TRUE, sizeof(GpuDevice)), .display = DISPLAY_NONE};
    for (int i = 0, count = 1 + draw(is_one_in(2) ? 1 : MAX_THREAD_COUNT); i < count; i++)
        generate_thread(snapshot, process, pid + i);
    if (is_one_in(4))
        generate_server(process);
    if (is_one_in(10))
        process->agent_state = generate_agent_state(process);
}

static void block_on_socket(const Process *process, const Process *peer, uint64_t socket)
{
    Wait *wait = &process_main_thread(process)->wait;
    wait_clear(wait);
    wait->kind = WAIT_POLL;
    wait->is_demanding = true;
    wait->descriptors.socket = socket;
    pids_add(&wait->peers, peer->pid);
}

/* Independent draws produce this too rarely to reach the rules on grabs with every seed. */
static void generate_grab(Process *server, const Process *client, const Process *holder)
{
    constexpr uint64_t CLIENT_SOCKET = 1;
    block_on_socket(client, server, CLIENT_SOCKET);
    if (is_one_in(2))
        block_on_socket(holder, client, 0);
    if (!server->connections)
        generate_server(server);
    const Connection connections[] = {{holder->pid, 0, false, false},
                                      {client->pid, CLIENT_SOCKET, true, true}};
    g_array_set_size(server->connections, 0);
    g_array_append_vals(server->connections, connections, G_N_ELEMENTS(connections));
}

/* A waiting main thread beside a ticker is as rare. */
static void generate_housekeeping(const Process *process)
{
    FOR_EACH(Thread, thread, process->threads) {
        bool is_main = thread->tid == process->pid;
        wait_clear(&thread->wait);
        thread->wait.kind = is_main ? WAIT_CONDITION : WAIT_SLEEP;
        thread->wait.timeout = is_main ? INFINITY : 10;
        thread->blocked_seconds = is_main ? 100 : 1;
        if (thread->history.wakers && !is_main)
            g_array_append_val(thread->history.wakers,
                               ((Waker){.count = 9, .is_for_current_wait = true}));
    }
}

static void generate_failed_child(Process *process)
{
    Thread *thread = process_main_thread(process);
    const pid_t pid = FIRST_PID - PID_STEP;
    process->failed_child = (FailedChild){pid, SIGKILL, 1};
    thread->wait.runtime_purpose = PURPOSE_RESULT;
    if (thread->history.wakers)
        g_array_append_val(
            thread->history.wakers,
            ((Waker){pid, pid, .count = 1, .is_for_current_wait = true, .has_exited = true}));
}

static void generate_bus_call(Snapshot *snapshot, Process *process)
{
    Thread *caller = process_main_thread(process);
    CodeLocation *location = add_location(snapshot);
    location->function = g_intern_string("sd_bus_call");
    caller->stack.frames = caller->stack.frames ?: g_array_new(FALSE, TRUE, sizeof(Frame));
    g_array_prepend_val(caller->stack.frames, ((Frame){.location = location}));
    process->bus_call = (BusCall){caller->tid, is_one_in(2) ? 25 : INFINITY,
                                  g_array_new(FALSE, TRUE, sizeof(BusClient))};
    for (int i = draw(3); i > 0; i--)
        g_array_append_val(process->bus_call.clients,
                           ((BusClient){draw_pid(), is_one_in(2), is_one_in(2), true, false}));
}

/* So is a server's thread that has left its frame cycle to wait for the GPU. */
static void generate_renderer(Process *server)
{
    Thread *thread = server->threads->pdata[server->threads->len - 1];
    if (!server->connections || !thread->history.wakers)
        return;
    wait_clear(&thread->wait);
    thread->wait.kind = WAIT_DEVICE;
    g_array_append_val(thread->history.wakers,
                       ((Waker){.count = 60, .age_seconds = 1, .first_age_seconds = 3}));
}

void snapshot_generate(Snapshot *snapshot, GRand *random)
{
    generator = random;
    snapshot_init(snapshot);
    snapshot->locations = g_ptr_array_new_with_free_func(g_free);
    snapshot->clocks.monotonic = 1000;
    snapshot->is_screening = is_one_in(4);
    snapshot->stuck_seconds = draw(3);
    snapshot->blames_driver_threads = true;
    snapshot->fault = is_one_in(20) ? "a job timed out" : nullptr;
    snapshot->fault_names_it = is_one_in(2);
    snapshot->subject_pid = is_one_in(4) ? draw_pid() : FIRST_PID;
    for (int i = 0, count = 1 + draw(MAX_PROCESS_COUNT); i < count; i++)
        generate_process(snapshot, FIRST_PID + PID_STEP * i);
    const GPtrArray *processes = snapshot->processes;
    if (is_one_in(10))
        generate_housekeeping(processes->pdata[0]);
    if (is_one_in(20))
        generate_failed_child(processes->pdata[0]);
    FOR_EACH(Process, process, processes)
        if (is_one_in(12))
            generate_bus_call(snapshot, process);
    if (snapshot->stuck_seconds == 2)
        generate_renderer(processes->pdata[0]);
    if (processes->len >= 3 && is_one_in(5)) {
        int server_index = draw(2);
        generate_grab(processes->pdata[server_index], processes->pdata[1 - server_index],
                      processes->pdata[2]);
    }
}
