/* Drives the agent's model as an API's layer does, with no driver. */
#include <glib.h>

#include "agent/objects.h"
#include "agent/operations.h"
#include "agent/queues.h"
#include "agent/sync-objects.h"

enum {
    QUEUE = 1,
    SECOND_QUEUE,
    THIRD_QUEUE,
    EVENT,
    USER_EVENT,
    FENCE,
    TIMELINE,
    UNKNOWN_HANDLE,
    DEVICE,
    SECOND_DEVICE,
};

static constexpr uint64_t HISTORY_KEY = 7;
static const AgentName call_name = {"test"};

static const AgentRecord *find_record(uint64_t handle)
{
    WITH_WRITER(writer);
    return writer_find(writer, handle);
}

static const AgentRecord *get_record(AgentRef ref)
{
    WITH_WRITER(writer);
    return writer_get(writer, ref);
}

static bool is_outstanding(AgentRef ref)
{
    const AgentRecord *record = get_record(ref);
    return record && !agent_work_has_ended(writer_get_state(), record);
}

static Command add_command(Call *call, uint64_t queue, uint64_t awaited_event)
{
    WITH_WRITER(writer);
    Command command =
        command_add(call, writer, queue, &(CommandInfo){.operation = {"blur", HISTORY_KEY}});
    if (command.ref)
        event_add_wait(writer, command.waits, awaited_event);
    return command;
}

/* A value of 0 means no wait, or no signal, on TIMELINE. */
static AgentRef add_submission(Call *call, QueueSet target, uint64_t wait_value,
                               uint64_t signal_value)
{
    WITH_WRITER(writer);
    AgentRecord *queue = queue_find_or_add(call, writer, target.handle, target.device);
    AgentRecord *submission =
        submission_add(call, writer, queue, &(OperationInfo){"scan", HISTORY_KEY});
    timeline_add_wait(writer, TIMELINE, submission, wait_value);
    if (signal_value)
        timeline_add_signal(writer, TIMELINE, submission, signal_value);
    return submission->self;
}

static const QueueSet stream = {QUEUE, DEVICE};

static void test_commands_complete_or_are_discarded(Call *call)
{
    queue_create(call, QUEUE, true);
    Command first = add_command(call, QUEUE, 0);
    event_bind(first.ref, EVENT);
    Command second = add_command(call, QUEUE, EVENT);
    g_assert_cmpstr(get_record(first.ref)->name, ==, "blur");
    g_assert_cmpuint(get_record(second.ref)->waits[0].on, ==, first.ref);
    g_assert_cmpuint(find_record(QUEUE)->value, ==, 2);

    command_discard(second.ref);
    g_assert_true(is_outstanding(first.ref));
    command_complete(first.ref, first.fifo);
    g_assert_null(find_record(EVENT));
    g_assert_cmpuint(find_record(QUEUE)->value, ==, 0);
    g_assert_cmpuint(writer_get_state()->completions, ==, 2);
    g_assert_cmpuint(writer_get_state()->histories[HISTORY_KEY].runs, ==, 1);
}

static void test_released_objects_outlive_their_dependents(Call *call)
{
    queue_create(call, QUEUE, false);
    object_create(call, RECORD_USER_EVENT, USER_EVENT);
    AgentRef queue = find_record(QUEUE)->self, event = find_record(USER_EVENT)->self;
    Command command = add_command(call, QUEUE, USER_EVENT);
    object_add_references(QUEUE, 1);
    object_add_references(QUEUE, -1);
    g_assert_nonnull(find_record(QUEUE));

    object_add_references(QUEUE, -1);
    object_add_references(USER_EVENT, -1);
    g_assert_null(find_record(QUEUE));
    g_assert_cmpuint(get_record(queue)->flags, ==, FLAG_RELEASED);
    g_assert_cmpuint(get_record(event)->flags, ==, FLAG_AWAITED | FLAG_RELEASED);
    command_complete(command.ref, command.fifo);
    g_assert_null(get_record(queue));
}

static void test_failed_event_cancels_only_dependents(Call *call)
{
    queue_create(call, QUEUE, false);
    queue_create(call, SECOND_QUEUE, true);
    object_create(call, RECORD_USER_EVENT, USER_EVENT);
    AgentRef earlier = add_command(call, QUEUE, 0).ref;
    AgentRef direct = add_command(call, QUEUE, USER_EVENT).ref;
    event_bind(direct, EVENT);
    AgentRef later = add_command(call, QUEUE, 0).ref;
    AgentRef indirect = add_command(call, SECOND_QUEUE, EVENT).ref;
    AgentRef unordered = add_command(call, SECOND_QUEUE, 0).ref;

    event_signal(EVENT, true);
    g_assert_true(is_outstanding(direct));
    event_signal(USER_EVENT, true);
    g_assert_null(find_record(USER_EVENT));
    g_assert_false(is_outstanding(direct) || is_outstanding(later) || is_outstanding(indirect));
    g_assert_true(is_outstanding(earlier) && is_outstanding(unordered));
}

static void test_unrecorded_commands_leave_a_gap_until_idle(Call *call)
{
    const QueueSet queue = {.handle = QUEUE};
    queue_create(call, QUEUE, true);
    Command first = add_command(call, QUEUE, 0);
    g_assert_false(queues_begin_wait(call, queue));
    g_assert_cmpuint(call->thread->waits[0].on, ==, find_record(QUEUE)->self);
    for (int i = 1; i < AGENT_WORK_RECORDS; i++)
        g_assert_cmpuint(add_command(call, QUEUE, 0).ref, !=, 0);
    g_assert_cmpuint(add_command(call, QUEUE, 0).ref, ==, 0);
    command_complete(first.ref, first.fifo);
    g_assert_cmpuint(get_record(add_command(call, QUEUE, 0).ref)->flags, ==, FLAG_AFTER_GAP);

    g_assert_cmpuint(add_command(call, QUEUE, 0).ref, ==, 0);
    g_assert_true(queues_begin_wait(call, queue));
    queues_note_idle(queue);
    g_assert_false(queues_begin_wait(call, queue));
}

static void test_fence_completes_its_submission_and_earlier_ones(Call *call)
{
    fence_create(call, FENCE, FLAG_SIGNALLED);
    sync_object_mark_external(FENCE);
    const AgentRecord *fence = find_record(FENCE);
    AgentRef submissions[3];
    for (size_t i = 0; i < G_N_ELEMENTS(submissions); i++)
        submissions[i] = add_submission(call, stream, 0, 0);

    WITH_WRITER(writer);
    fence_attach(writer, FENCE, writer_get(writer, submissions[1]));
    g_assert_cmpuint(fence->flags, ==, FLAG_EXTERNAL | FLAG_SUBMITTED);
    fence_note_signalled(writer, FENCE);
    g_assert_cmpuint(fence->flags, ==, FLAG_EXTERNAL | FLAG_SIGNALLED);
    g_assert_true(!writer_get(writer, submissions[0]) && !writer_get(writer, submissions[1]));
    g_assert_nonnull(writer_get(writer, submissions[2]));
    fence_reset(writer, FENCE);
    g_assert_cmpuint(fence->flags, ==, FLAG_EXTERNAL);
    g_assert_cmpuint(fence->value, ==, 1);
}

/* Every fourth launch of a stream is followed by a marker. */
static void test_marker_completes_the_launches_before_it(Call *call)
{
    timeline_create(call, TIMELINE, 0, 0);
    AgentRef launches[12];
    for (size_t i = 0; i < G_N_ELEMENTS(launches); i++)
        launches[i] = add_submission(call, stream, 0, i % 4 == 3 ? i / 4 + 1 : 0);
    g_assert_cmpuint(find_record(TIMELINE)->promised, ==, 3);

    timeline_note_value(TIMELINE, 2);
    timeline_note_value(TIMELINE, 1);
    g_assert_cmpuint(find_record(TIMELINE)->value, ==, 2);
    for (size_t i = 0; i < G_N_ELEMENTS(launches); i++)
        g_assert_cmpint(is_outstanding(launches[i]), ==, i >= 8);
    g_assert_cmpstr(get_record(launches[8])->name, ==, "scan");
}

static void test_eviction_keeps_a_blocked_submission(Call *call)
{
    timeline_create(call, TIMELINE, 0, 0);
    AgentRef blocked = add_submission(call, stream, 1000, 0);
    AgentRef evicted = add_submission(call, stream, 0, 5);
    AgentRef next = add_submission(call, stream, 0, 0);
    for (uint64_t count = 3; count <= MAX_SUBMISSIONS_PER_QUEUE; count++)
        add_submission(call, stream, 0, 0);
    g_assert_cmpuint(find_record(QUEUE)->value, ==, MAX_SUBMISSIONS_PER_QUEUE);
    g_assert_cmpuint(get_record(blocked)->waits[0].value, ==, 1000);
    g_assert_null(get_record(evicted));
    g_assert_cmpuint(get_record(next)->flags, ==, FLAG_AFTER_GAP);
    g_assert_cmpuint(find_record(TIMELINE)->untraced, ==, 5);
}

static void test_device_wait_covers_only_its_queues(Call *call)
{
    const QueueSet device = {.device = DEVICE};
    timeline_create(call, TIMELINE, 0, 0);
    AgentRef first = add_submission(call, stream, 0, 3);
    AgentRef second = add_submission(call, (QueueSet){SECOND_QUEUE, DEVICE}, 0, 0);
    AgentRef foreign = add_submission(call, (QueueSet){THIRD_QUEUE, SECOND_DEVICE}, 0, 0);
    g_assert_true(queues_begin_wait(call, device));
    const AgentWait expected[AGENT_WAITS] = {{.on = first}, {.on = second}};
    g_assert_cmpmem(call->thread->waits, sizeof(expected), expected, sizeof(expected));

    queues_note_idle(device);
    g_assert_false(is_outstanding(first) || is_outstanding(second));
    g_assert_cmpuint(find_record(TIMELINE)->value, ==, 3);
    queues_destroy(device);
    g_assert_true(!find_record(QUEUE) && !find_record(SECOND_QUEUE) && is_outstanding(foreign));
}

static void test_null_queue_handle_selects_no_queue(Call *call)
{
    queue_create(call, QUEUE, false);
    queues_begin_wait(call, (QueueSet){});
    g_assert_cmpuint(call->thread->waits[0].on, ==, 0);
}

static void test_wait_for_any_needs_every_object(Call *call)
{
    fence_create(call, FENCE, 0);
    HostWait wait = {};
    WITH_WRITER(writer);
    host_wait_add(writer, &wait, FENCE, 0);
    host_wait_add(writer, &wait, UNKNOWN_HANDLE, 0);
    host_wait_begin(call, writer, &wait, 0);
    g_assert_cmpuint(call->thread->waits[0].on, ==, writer_find(writer, FENCE)->self);
    host_wait_begin(call, writer, &wait, CALL_WAITS_FOR_ANY);
    g_assert_cmpuint(call->thread->waits[0].on, ==, 0);
}

typedef struct {
    const char *path;
    void (*run)(Call *call);
} TestCase;

/* A process has one agent state, so each case gets a new process. */
static void run_case(const void *test_case)
{
    if (!g_test_subprocess()) {
        g_test_trap_subprocess(nullptr, 0, G_TEST_SUBPROCESS_INHERIT_STDERR);
        g_test_trap_assert_passed();
        return;
    }
    Call call;
    call_enter(&call, &call_name);
    ((const TestCase *)test_case)->run(&call);
    call_leave(&call, 0, nullptr);
}

int main(int argc, char **argv)
{
    static const TestCase cases[] = {
        {"/agent-model/commands", test_commands_complete_or_are_discarded},
        {"/agent-model/references", test_released_objects_outlive_their_dependents},
        {"/agent-model/cancellation", test_failed_event_cancels_only_dependents},
        {"/agent-model/gaps", test_unrecorded_commands_leave_a_gap_until_idle},
        {"/agent-model/fences", test_fence_completes_its_submission_and_earlier_ones},
        {"/agent-model/markers", test_marker_completes_the_launches_before_it},
        {"/agent-model/eviction", test_eviction_keeps_a_blocked_submission},
        {"/agent-model/device-wait", test_device_wait_covers_only_its_queues},
        {"/agent-model/null-queue", test_null_queue_handle_selects_no_queue},
        {"/agent-model/wait-for-any", test_wait_for_any_needs_every_object},
    };
    g_test_init(&argc, &argv, nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_test_add_data_func(cases[i].path, &cases[i], run_case);
    return g_test_run();
}
