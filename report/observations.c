#include "report/observations.h"

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "lib/gpu/ioctls.h"
#include "lib/model/activity.h"
#include "lib/model/stacks.h"
#include "report/absent-parties.h"
#include "report/critical-phrases.h"
#include "report/phrases.h"

enum {
    MAX_THREADS_DESCRIBED = 4
};

static constexpr double FULL_CPU_SHARE = 0.8;

static void say(json_t *sentences, const char *format, ...) G_GNUC_PRINTF(2, 3);
static void say(json_t *sentences, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    json_array_append_new(sentences, json_text_take(capitalised(g_strdup_vprintf(format, args))));
    va_end(args);
}

static void observe_ioctls(json_t *sentences, const Thread *thread, const char *who)
{
    const struct ioctl_activity *ioctl = &thread->last.activity.ioctl;
    uint32_t count = activity_ioctls(thread);
    uint32_t restarts = ioctl->restarts - thread->first.activity.ioctl.restarts;
    const Descriptor *file = descriptors_find(thread->process->descriptors, ioctl->fd);
    const GpuDevice *device = gpu_device_of(thread->process->traits->devices, file);
    const GpuIoctl *known = device ? gpu_ioctl_find(device->driver, ioctl->request) : nullptr;
    g_autofree char *name =
        known ? g_strdup(known->name) : g_strdup_printf("ioctl 0x%x", ioctl->request);
    if (count > 1)
        say(sentences, "%s %s %s on %s, %.0f times a second.", who,
            restarts * 2 > count ? "keeps restarting" : "repeats", name,
            file ? file->target : "a closed descriptor", count / thread->process->seconds);
}

static void observe_signals(json_t *sentences, const Thread *thread, const char *who)
{
    for (int i = 0; i < SIGNAL_COUNT; i++) {
        uint32_t count = thread->last.activity.signals[i] - thread->first.activity.signals[i];
        g_autofree char *name = count > 1 ? text_signal_name(i + 1) : nullptr;
        if (name)
            say(sentences, "%s keeps getting %s, %.0f/s.", who, name,
                count / thread->process->seconds);
    }
    const Frame *signal = stack_signal_frame(&thread->stack);
    if (!signal || !thread_is_asleep(&thread->last))
        return;
    g_autofree char *name =
        signal->signal ? text_signal_name(signal->signal) : g_strdup("a signal");
    const Frame *outer = stack_reentered_call(&thread->stack);
    g_autofree char *call = outer ? phrase_location(outer->location) : nullptr;
    if (call)
        say(sentences, "%s is in the handler for %s, which interrupted %s.", who, name, call);
    else
        say(sentences, "%s is in the handler for %s.", who, name);
}

static void observe_loop(json_t *sentences, const Node *node, const char *who)
{
    const Loop *loop = &node->loop;
    if (node->condition != CONDITION_SPINNING || loop->kind != LOOP_REPEATS)
        return;
    const char *but = loop->reads_clock        ? ", but for the clock that it keeps reading"
                      : loop->counter_rate > 0 ? ", but for a count of its turns"
                                               : "";
    say(sentences, "In %u samples of %s the same machine state kept coming back%s.",
        node->thread->samples->len, who, but);
    if (activity_calls(node->thread, CALL_YIELD) > 1)
        say(sentences, "%s calls sched_yield %.0f times a second.", who,
            activity_calls(node->thread, CALL_YIELD) / node->thread->process->seconds);
}

static bool is_exiting(const Thread *thread)
{
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames)
        if (g_strcmp0(frame->location->function, "exit") == 0)
            return true;
    return false;
}

static void observe_thread(json_t *sentences, const Node *node, const Diagnosis *diagnosis)
{
    const Thread *thread = node->thread;
    g_autofree char *who = phrase_thread(thread, diagnosis->subject);
    observe_loop(sentences, node, who);
    /* A display server is judged by whether it serves, whatever else it gets done. */
    bool is_server = verdict_get_root(diagnosis->verdict)->cause == CAUSE_NOT_SERVING;
    if (node->condition == CONDITION_WORKING && !thread_is_asleep(&thread->last))
        say(sentences,
            is_server ? "%s %s, but serves no client." : "%s may yet get further: it %s.", who,
            phrase_progress(node->progress));
    observe_ioctls(sentences, thread, who);
    observe_signals(sentences, thread, who);
    if (activity_path(thread) && node->condition == CONDITION_SPINNING)
        say(sentences, "%s keeps checking %s.", who, activity_path(thread));
    if (node->rearms)
        say(sentences, "%s wakes by timeout, does nothing, and waits again.", who);
    const Frame *callback = thread_waits_for_lock(thread) && !node->owner
                                ? thread_find_runtime_reentry(thread)
                                : nullptr;
    g_autofree char *location = callback ? phrase_location(callback->location) : nullptr;
    if (location)
        say(sentences,
            "%s has re-entered the GPU's library from its callback %s, and probably holds that "
            "lock itself.",
            who, location);
    if (is_exiting(thread))
        say(sentences, "%s is inside exit, running finalisers.", who);
}

static void observe_driver(json_t *sentences, const Diagnosis *diagnosis)
{
    const Snapshot *snapshot = diagnosis->graph.snapshot;
    const Verdict *verdict = diagnosis->verdict;
    const Process *process = diagnosis->subject;
    if (snapshot->fault && verdict->kind != VERDICT_GPU_WAIT)
        say(sentences, "The GPU's driver has reported a fault: %s.", snapshot->fault);
    if (process->fences && process->fences->len > 0 && verdict_is_hang(verdict->kind))
        say(sentences, "Fence %s, of its descriptor %d, has not been signalled.",
            g_array_index(process->fences, Fence, 0).name,
            g_array_index(process->fences, Fence, 0).fd);
    FOR_EACH(char, name, snapshot->stuck_reads)
        say(sentences, "The driver did not answer a read of %s either.", name);
    if (snapshot->input_overflowed)
        say(sentences,
            "Its log says that its input queue overflowed, which is a symptom and not the cause.");
}

const char *observations_injected_tool(const Verdict *verdict)
{
    FOR_EACH(Node, node, verdict->culprits)
        FOR_EACH_VALUE(Frame, frame, node->thread->stack.frames)
            for (char **preload = node->thread->process->preloads; preload && *preload; preload++)
                if (frame->location->module &&
                    g_str_has_prefix(text_basename(frame->location->module),
                                     text_basename(*preload)))
                    return text_basename(frame->location->module);
    return nullptr;
}

static void observe_wait_time(json_t *sentences, const Thread *thread, const Process *subject)
{
    g_autofree char *who = phrase_thread(thread, subject);
    g_autofree char *duration = text_duration(thread->blocked_seconds);
    if (thread->blocked_seconds >= 1)
        say(sentences, "%s has been in that wait for %s.", who, duration);
}

/* Where no hang is found, the reader may still see one. */
static void observe_healthy(json_t *sentences, const Diagnosis *diagnosis)
{
    const Process *process = diagnosis->verdict->process;
    const Node *main_node = graph_get_main_node(&diagnosis->graph, process);
    unsigned busy_count = 0;
    FOR_EACH(Thread, thread, process->threads) {
        bool is_main = thread == main_node->thread;
        bool is_busy =
            activity_cpu_share(thread) >= FULL_CPU_SHARE && !thread_is_asleep(&thread->last);
        if (!is_main && (!is_busy || busy_count++ >= MAX_THREADS_DESCRIBED))
            continue;
        g_autofree char *link =
            phrase_link(graph_node(&diagnosis->graph, thread), diagnosis->subject);
        say(sentences, "%s", link);
        observe_wait_time(sentences, thread, diagnosis->subject);
    }
}

void observations_add(json_t *sentences, const Diagnosis *diagnosis)
{
    const Verdict *verdict = diagnosis->verdict;
    const Verdict *root = verdict_get_root(verdict);
    const Process *process = root->process;
    g_autofree char *watched = text_duration(process->seconds);
    for (guint i = 0; i < MIN(verdict->culprits->len, MAX_THREADS_DESCRIBED); i++)
        observe_thread(sentences, verdict->culprits->pdata[i], diagnosis);

    if (verdict->kind == VERDICT_NONE)
        observe_healthy(sentences, diagnosis);
    else if (root->witness)
        observe_wait_time(sentences, root->witness->thread, diagnosis->subject);
    if (root->waker) {
        g_autofree char *gap = text_duration(root->waker->longest_gap_seconds);
        say(sentences, "Before this, the longest pause between wake-ups was %s.", gap);
    }
    g_autofree char *background = phrase_background(diagnosis, root);
    if (background)
        say(sentences, "Not counted as progress: %s.", background);
    const char *tool = observations_injected_tool(verdict);
    if (tool)
        say(sentences, "The preloaded library %s is on the stack.", tool);
    observe_driver(sentences, diagnosis);
    g_autoptr(GPtrArray) absent_parties = phrase_absent_parties(diagnosis);
    FOR_EACH(char, sentence, absent_parties)
        say(sentences, "%s.", sentence);
    if (root->cause == CAUSE_GPU && process->traits->devices->len == 0 &&
        root->culprits->len == 1 && root->timeout_class != TIMEOUT_CLASS_LONG_WAIT)
        say(sentences, "It holds no GPU device, and none of the runtime's threads is computing.");

    if (root->cause == CAUSE_STALLED_WORK &&
        !(((const Node *)root->culprits->pdata[0])->stall.object->flags & FLAG_RELEASED))
        say(sentences, "No thread is left that could change that.");
    if (root->cause == CAUSE_CYCLE || root->cause == CAUSE_OWNER_GONE)
        say(sentences, "A second reading, %s after the first, found the same.", watched);
    else if (verdict_is_hang(root->kind) && root->timeout_class == TIMEOUT_CLASS_DISPLAY_SERVER)
        say(sentences, "Watched for %s, its main thread did not return to its event loop.",
            watched);
    else
        say(sentences, "Watched for %s.", watched);
}
