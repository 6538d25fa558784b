#include <math.h>
#include <sys/mman.h>

#include "agent/command-fifos.h"
#include "agent/waits.h"
#include "diagnose/stalls.h"
#include "lib/base/error.h"
#include "lib/model/agent-state.h"
#include "lib/procfs/agent-reader.h"
#include "report/agent-json.h"
#include "report/text/api-text.h"

static void test_handles_agree_with_a_table(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GHashTable) model = g_hash_table_new(nullptr, nullptr);
    WITH_WRITER(writer);
    for (int i = 0; i < 200000; i++) {
        uint64_t handle = (uint64_t)g_rand_int_range(random, 1, 3 * AGENT_RECORDS) * 64;
        AgentRecord *record = writer_find(writer, handle);
        g_assert_true(record == g_hash_table_lookup(model, GSIZE_TO_POINTER(handle)));
        AgentRef ref = record ? record->self : 0;
        writer_remove(writer, record);
        record = record ? nullptr : writer_add(writer, RECORD_FENCE);
        writer_bind(writer, record, handle);
        g_assert_null(writer_get(writer, ref));
        g_hash_table_insert(model, GSIZE_TO_POINTER(handle), record);
    }
    g_assert_cmpuint(writer_get_state()->used_records, ==, AGENT_RECORDS);
    g_assert_cmpuint(writer_get_state()->unrecorded, >, 0);
}

enum {
    QUEUES = AGENT_FIFOS + 8,
    THREADS = 2,
};

/* What is outstanding, by queue and thread. Only one thread's commands are sure to end in order. */
typedef struct {
    AgentRef queues[QUEUES];
    GQueue commands[QUEUES][THREADS];
    uint64_t ended, passed;
} Device;

static void add_command(StateWriter *writer, Device *device, int at, int thread)
{
    AgentRecord *queue = writer_get(writer, device->queues[at]);
    fifo_make_room(writer, queue);
    AgentRecord *command = writer_add(writer, RECORD_COMMAND);
    fifo_join(writer, queue, command, thread + 1);
    command->queue = queue->self;
    queue->value++;
    g_queue_push_tail(&device->commands[at][thread], GSIZE_TO_POINTER(command->self));
}

static void end_command(StateWriter *writer, Device *device, GQueue *commands, bool has_failed)
{
    AgentRef ref = GPOINTER_TO_SIZE((has_failed ? g_queue_pop_tail : g_queue_pop_head)(commands));
    AgentRecord *command = writer_get(writer, ref);
    g_assert_true(command || !ref);
    if (command && !has_failed && command->fifo && fifo_pass(command->fifo, ref))
        device->passed++;
    else
        writer_end_work(writer, command);
    device->ended += ref != 0;
}

static void assert_read_as(Device *device, int fd)
{
    g_assert_cmpint(pwrite(fd, writer_get_state(), sizeof(AgentState), 0), ==, sizeof(AgentState));
    g_autofree AgentState *read = agent_state_read(fd, 0);
    g_assert_cmpuint(read->completions, ==, device->ended);
    for (int at = 0; at < QUEUES; at++) {
        const GQueue *threads = device->commands[at];
        g_assert_cmpuint(agent_get_record(read, device->queues[at])->value, ==,
                         threads[0].length + threads[1].length);
        for (int thread = 0; thread < THREADS; thread++)
            for (const GList *ref = threads[thread].head; ref; ref = ref->next)
                g_assert_nonnull(agent_get_record(read, GPOINTER_TO_SIZE(ref->data)));
    }
}

static void test_fifos_lose_and_keep_no_command(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    auto_fd int fd = memfd_create("agent-state", MFD_CLOEXEC);
    Device device = {};
    WITH_WRITER(writer);
    for (int at = 0; at < QUEUES; at++)
        device.queues[at] = writer_add(writer, RECORD_QUEUE)->self;
    for (int step = 1; step <= 50000; step++) {
        int at = g_rand_int_range(random, 0, QUEUES);
        int thread = g_rand_int_range(random, 0, THREADS);
        int action = g_rand_int_range(random, 0, 20);
        if (action < 9)
            add_command(writer, &device, at, thread);
        else
            end_command(writer, &device, &device.commands[at][thread], action == 9);
        if (step % 1000 == 0)
            assert_read_as(&device, fd);
    }
    for (int at = 0; at < QUEUES; at++)
        for (GQueue *left = device.commands[at]; left < device.commands[at] + THREADS; left++)
            while (left->length > 0)
                end_command(writer, &device, left, false);
    fifos_sweep(writer);
    g_assert_false(writer_has(RECORD_COMMAND));
    g_assert_cmpuint(device.passed, >, 0);
    for (int at = 0; at < QUEUES; at++)
        writer_remove(writer, writer_get(writer, device.queues[at]));
}

static void test_a_long_wait_list_is_kept_and_freed(void)
{
    WITH_WRITER(writer);
    AgentRecord *fences[100];
    AgentThread *entry = &writer_get_state()->threads[0];
    *entry = (AgentThread){.tid = 1};
    for (size_t i = 0; i < G_N_ELEMENTS(fences); i++)
        g_assert_true(
            waits_add(writer, entry->waits, fences[i] = writer_add(writer, RECORD_FENCE), 0));
    const Thread thread = {.process = &(Process){.agent_state = writer_get_state()},
                           .inner_tid = 1};
    for (size_t odd = 0; odd < G_N_ELEMENTS(fences); odd++) {
        for (size_t i = 0; i < G_N_ELEMENTS(fences); i++)
            fences[i]->flags = i == odd ? 0 : FLAG_SIGNALLED;
        entry->flags = CALL_BLOCKS;
        g_assert_true(stall_find(&thread).object == fences[odd]);
        for (size_t i = 0; i < G_N_ELEMENTS(fences); i++)
            fences[i]->flags ^= FLAG_SIGNALLED;
        entry->flags |= CALL_WAITS_FOR_ANY;
        g_assert_cmpint(stall_find(&thread).kind, ==, STALL_UNKNOWN);
        fences[odd]->flags = 0;
        g_assert_cmpint(stall_find(&thread).kind, ==, STALL_UNSUBMITTED_FENCE);
    }
    AgentRecord *owner = writer_add(writer, RECORD_SUBMISSION);
    memcpy(owner->waits, entry->waits, sizeof(owner->waits));
    writer_remove(writer, owner);
    g_assert_false(writer_has(RECORD_MORE_WAITS));
    for (size_t i = 0; i < G_N_ELEMENTS(fences); i++)
        writer_remove(writer, fences[i]);
}

/* A queue whose second submission waits for 1 and signals 2. The thread waits for that one. */
static StallKind stall_of_chain(uint64_t first_signals, uint64_t untraced)
{
    g_autofree AgentState *agent_state = g_new0(AgentState, 1);
    const AgentRef queue = AGENT_RECORDS, timeline = queue + 1, first = queue + 2,
                   second = queue + 3;
    AgentRecord *records = agent_state->records;
    agent_state->used_records = 4;
    records[0] = (AgentRecord){queue, .kind = RECORD_QUEUE};
    records[1] = (AgentRecord){timeline, RECORD_TIMELINE, .promised = 2, .untraced = untraced};
    records[2] = (AgentRecord){first, RECORD_SUBMISSION, .queue = queue,
                               .signal = {timeline, first_signals}};
    records[3] = (AgentRecord){second, RECORD_SUBMISSION, .queue = queue, .signal = {timeline, 2},
                               .waits = {{timeline, 1}}};
    agent_state->threads[0] = (AgentThread){1, CALL_BLOCKS, .waits = {{.on = second}}};
    return stall_find(&(Thread){.process = &(Process){.agent_state = agent_state}, .inner_tid = 1})
        .kind;
}

static void test_a_cycle_needs_every_signal_to_be_known(void)
{
    g_assert_cmpint(stall_of_chain(1, 0), ==, STALL_RUNNING);
    g_assert_cmpint(stall_of_chain(0, 1), ==, STALL_RUNNING);
    g_assert_cmpint(stall_of_chain(0, 0), ==, STALL_CIRCULAR_VALUE);
}

static void test_work_behind_unknown_work_is_not_overdue(void)
{
    g_autofree AgentState *agent_state = g_new0(AgentState, 1);
    agent_state->used_records = 2;
    agent_state->histories[7] = (AgentHistory){.key = 7, .runs = 50};
    agent_state->records[1] =
        (AgentRecord){AGENT_RECORDS + 1, RECORD_COMMAND, .launches = 1, .value = 7};
    const Stall stall = {STALL_RUNNING, .work = &agent_state->records[1]};
    g_assert_nonnull(stall_outrun_history(&stall, agent_state, 10));
    agent_state->records[0] =
        (AgentRecord){AGENT_RECORDS, RECORD_COMMAND, .launches = 1, .value = 8};
    g_assert_null(stall_outrun_history(&stall, agent_state, 10));
}

static AgentRef any_ref(GRand *random, unsigned records)
{
    return AGENT_RECORDS + (unsigned)g_rand_int_range(random, 0, (int)records + 1);
}

/* Garbage, but with references that lead somewhere, so that it has cycles and wrong kinds. */
static void scramble(AgentState *agent_state, GRand *random, unsigned records)
{
    for (size_t i = 0; i < (offsetof(AgentState, records) + records * sizeof(AgentRecord)) / 4; i++)
        ((uint32_t *)agent_state)[i] = g_rand_int(random);
    agent_state->magic = AGENT_STATE_MAGIC;
    agent_state->used_records = records;
    for (size_t i = 1; i < AGENT_FIFOS; i++)
        agent_state->marks[i].passed = 0;
    agent_state->device_count = AGENT_DEVICES;
    agent_state->threads[0].tid = 1;
    agent_state->threads[0].flags |= CALL_BLOCKS;
    for (unsigned i = 0; i < records; i++) {
        AgentRecord *record = &agent_state->records[i];
        record->self = AGENT_RECORDS + i;
        record->kind %= RECORD_KINDS + 1;
        record->queue = any_ref(random, records);
        record->link = any_ref(random, records);
        record->signal.on = any_ref(random, records);
        record->waits[i % AGENT_WAITS].on = any_ref(random, records);
        agent_state->threads[0].waits[i % AGENT_WAITS].on = any_ref(random, records);
    }
}

static void test_any_agent_state_can_be_read(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    g_autofree AgentState *written = g_new0(AgentState, 1);
    auto_fd int fd = memfd_create("agent-state", MFD_CLOEXEC);
    unsigned hopeless = 0;
    for (unsigned round = 0; round < 200; round++) {
        scramble(written, random, 4 + round % 30);
        g_assert_cmpint(pwrite(fd, written, sizeof(*written), 0), ==, sizeof(*written));
        g_autofree AgentState *agent_state = agent_state_read(fd, 0);
        g_autoptr(json_t) json = agent_state_json(agent_state, &(AgentStateView){.now = 1});
        g_autoptr(GString) text = g_string_new(nullptr);
        api_text(text, json, 1);
        g_assert_true(g_utf8_validate(text->str, -1, nullptr) && !strchr(text->str, '\033'));
        Stall stall = stall_find(
            &(Thread){.process = &(Process){.agent_state = agent_state}, .inner_tid = 1});
        g_assert_true(stall_is_hopeless(&stall) ? stall.object != nullptr
                                                : stall.kind == STALL_UNKNOWN || stall.work);
        hopeless += stall_is_hopeless(&stall);
    }
    g_assert_cmpuint(hopeless, >, 0);
    written->used_records = AGENT_RECORDS + 1;
    g_assert_cmpint(pwrite(fd, written, sizeof(*written), 0), ==, sizeof(*written));
    g_assert_null(agent_state_read(fd, 0));
}

static void test_last_calls_go_by_thread_and_keep_the_waiter(void)
{
    g_autofree AgentState *agent_state = g_new0(AgentState, 1);
    for (int i = 0; i < 30; i++)
        agent_state->threads[i] =
            (AgentThread){.tid = 100 + i, .call_count = 1, .calls = {{{"set"}, 5}}};
    agent_state->threads[0] = (AgentThread){.tid = 100,
                                            .flags = CALL_IS_OPEN,
                                            .call_count = 2,
                                            .calls = {{{"launch"}, 5}, {{"finish"}, 5}}};
    g_autoptr(json_t) api = agent_state_json(agent_state, &(AgentStateView){.now = 1});
    g_autoptr(GString) text = g_string_new(nullptr);
    api_text(text, api, 100);
    g_assert_true(g_str_has_suffix(text->str, "  Last calls of thread 129: set\n"
                                              "  Last calls of thread 100: launch, finish\n"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/agent-state/fifos", test_fifos_lose_and_keep_no_command);
    g_test_add_func("/agent-state/waits", test_a_long_wait_list_is_kept_and_freed);
    g_test_add_func("/agent-state/cycles", test_a_cycle_needs_every_signal_to_be_known);
    g_test_add_func("/agent-state/overdue", test_work_behind_unknown_work_is_not_overdue);
    g_test_add_func("/agent-state/calls", test_last_calls_go_by_thread_and_keep_the_waiter);
    g_test_add_func("/agent-state/handles", test_handles_agree_with_a_table);
    g_test_add_func("/agent-state/garbage", test_any_agent_state_can_be_read);
    return g_test_run();
}
