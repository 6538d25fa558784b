#include "report/phrases.h"

#include <inttypes.h>

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "lib/model/activity.h"
#include "lib/model/agent-state.h"
#include "lib/model/authored-code.h"
#include "lib/model/stacks.h"
#include "report/text/frame-text.h"
#include "report/wait-phrases.h"

char *capitalised(char *text)
{
    *text = g_ascii_toupper(*text);
    return text;
}

const char *phrase_progress(Progress progress)
{
    switch (progress) {
    case PROGRESS_NEW_STATES:
        return "keeps reaching new states";
    case PROGRESS_VECTORS:
        return "computes in vector registers";
    case PROGRESS_UNOBSERVED:
        return "runs, and too little of it could be seen";
    case PROGRESS_MESSAGES:
        return "exchanges messages with other ranks";
    case PROGRESS_EXIT:
        return "has finished";
    case PROGRESS_GIL_HANDOFF:
        return "takes turns at the GIL";
    case PROGRESS_SYSTEM_CALLS:
        return "makes system calls that get something done";
    case PROGRESS_INTERMITTENT:
        return "runs and sleeps by turns";
    case PROGRESS_WAKE_UPS:
        return "wakes and waits again";
    case PROGRESS_GPU_COMPLETIONS:
        return "waits for GPU work, which keeps finishing";
    case PROGRESS_WAIT_COUNTER:
        return "counts its waits";
    case PROGRESS_THREAD_CHURN:
        return "loops while threads come and go";
    case PROGRESS_MEMORY:
        return "loops while memory changes";
    case PROGRESS_NONE:
        break;
    }
    return "shows no progress";
}

char *phrase_process(const Process *process)
{
    return g_strdup_printf("%s (pid %d)", process->stat.name, process->pid);
}

char *phrase_thread(const Thread *thread, const Process *about)
{
    if (thread->process->stat.is_kernel_thread)
        return g_strdup_printf("kernel thread %s (pid %d)", thread->process->stat.name,
                               thread->tid);
    if (thread->process != about)
        return g_strdup_printf("thread %d of %s (pid %d)", thread->tid, thread->process->stat.name,
                               thread->process->pid);
    if (g_str_equal(thread->last.name, about->stat.name))
        return g_strdup_printf("thread %d", thread->tid);
    return g_strdup_printf("thread %d \"%s\"", thread->tid, thread->last.name);
}

static char *phrase_line(const CodeLocation *location)
{
    const SourceFrame *source = location_authored_source(location);
    if (!source || !source->file || source->line <= 0)
        return nullptr;
    g_autofree char *name = function_shortened(source->function);
    return g_strdup_printf("%s at %s:%d (%s)", name, text_basename(source->file), source->line,
                           text_basename(location->module));
}

char *phrase_location(const CodeLocation *location)
{
    if (!location->module)
        return g_strdup_printf("generated code at 0x%" PRIx64, location->address);
    g_autofree char *offset = g_strdup_printf("0x%" PRIx64, location->offset);
    ReportFrame frame = {.module = text_basename(location->module), .offset = offset};
    if (!location->function)
        return frame_format(&frame, FRAME_STYLE_SITE);
    /* A lambda, inlined in the template that calls it, is known only by its line. */
    char *line = source_is_borrowed(&(SourceFrame){.function = location->function})
                     ? phrase_line(location)
                     : nullptr;
    g_autofree char *name = function_shortened(location->function);
    frame.function = name;
    return line ?: frame_format(&frame, FRAME_STYLE_SITE);
}

char *phrase_runtime_frame(const Thread *thread)
{
    const SourceFrame *chosen = nullptr;
    int best_rank = -1;
    /* The innermost frame of the program's own, else of a package, else of the standard library. */
    FOR_EACH_VALUE(RuntimeFrame, frame, thread->stack.runtime_frames) {
        int rank = frame->is_standard_library || g_str_has_prefix(frame->source.file, "<frozen ")
                       ? 0
                   : frame->is_installed_package ? 1
                                                 : 2;
        /* A console script only calls into its package. */
        if (rank == 2 && best_rank == 1 && strstr(frame->source.file, "/bin/"))
            break;
        if (rank > best_rank) {
            chosen = &frame->source;
            best_rank = rank;
        }
    }
    return chosen ? g_strdup_printf("%s at %s:%d", chosen->function, text_basename(chosen->file),
                                    chosen->line)
                  : nullptr;
}

char *phrase_runtime_call(const Thread *thread)
{
    const Frame *entry = thread_runtime_entry(thread);
    const GArray *frames = thread->stack.frames;
    const AgentThread *recorded =
        agent_find_thread(thread->process->agent_state, thread->inner_tid);
    if (recorded && recorded->flags & CALL_IS_OPEN)
        return g_strdup(agent_get_newest_call(recorded)->name.text);
    if (!entry)
        return nullptr;
    bool has_caller = entry < &g_array_index(frames, Frame, frames->len - 1);
    const CodeLocation *called = has_caller ? entry[1].location->callee : nullptr;
    return called && called->function ? g_strdup(called->function)
                                      : phrase_location(entry->location);
}

const char *phrase_call_verb(const Thread *thread)
{
    return activity_is_polling_gpu(thread) ? "polls " : "waits in ";
}

const CodeLocation *thread_find_loop_location(const Thread *thread)
{
    /* A loop around a library call is hottest in the library, and written in the caller. */
    const CodeLocation *hottest = thread->hot_spots && thread->hot_spots->len > 0
                                      ? g_array_index(thread->hot_spots, HotSpot, 0).location
                                      : nullptr;
    const CodeLocation *own = stack_authored_location(&thread->stack, nullptr);
    if (!own || (hottest && location_is_authored(hottest)))
        return hottest;
    /* It may have been caught on its way there, in a linker's stub, which has no name. */
    const GArray *frames = thread->stack.frames;
    const CodeLocation *caller =
        frames->len > 1 ? g_array_index(frames, Frame, 1).location : nullptr;
    bool is_in_stub = hottest && own == g_array_index(frames, Frame, 0).location &&
                      !own->function && caller && caller->function && caller->module == own->module;
    return is_in_stub ? caller : own;
}

char *phrase_loop(const Thread *thread)
{
    const CodeLocation *location = thread_find_loop_location(thread);
    bool is_interpreted = thread->stack.runtime_frames &&
                          (!location || location->module == thread->process->runtime.module);
    return is_interpreted ? phrase_runtime_frame(thread)
           : location     ? phrase_location(location)
                          : g_strdup("code that was not seen");
}

static void append_dependence(GString *out, const Node *node, const Process *about)
{
    const Wait *wait = &node->thread->wait;
    if (node->owner == node) {
        g_string_append(out, ", which it holds itself");
    } else if (node->owner) {
        g_autofree char *owner = phrase_thread(node->owner->thread, about);
        g_string_append_printf(out, wait->kind == WAIT_JOIN ? ": %s" : ", held by %s", owner);
    } else if (node->grabbed) {
        g_autofree char *server = phrase_process(node->grabbed);
        g_autofree char *holder = phrase_process(node->peers->pdata[0]);
        g_string_append_printf(out, " to %s, which is grabbed by %s", server, holder);
    } else if (node->bus_service) {
        g_autofree char *service = phrase_process(node->bus_service);
        g_string_append_printf(out, " from %s", service);
    } else if (node->peers && !stack_is_in_bus_call(&node->thread->stack)) {
        g_string_append(out, wait->kind == WAIT_CHILD          ? ": "
                             : wait->kind == WAIT_FILE_LOCK    ? ", held by "
                             : wait_get_futex(wait)->is_shared ? ", shared with "
                                                               : ", whose other end is held by ");
        guint count = MIN(node->peers->len, MAX_LISTED_PEERS + 1);
        for (guint i = 0; i < count; i++) {
            g_autofree char *peer = i < MAX_LISTED_PEERS
                                        ? phrase_process(node->peers->pdata[i])
                                        : g_strdup_printf("%u more", node->peers->len - i);
            text_list_separator(out, i, count);
            g_string_append(out, peer);
        }
    } else if (node->condition == CONDITION_WAITING && wait->kind == WAIT_FILE_LOCK) {
        g_string_append(out, ", which this process holds through another descriptor");
    } else if (wait->kind == WAIT_RWLOCK && wait->owner == 0) {
        g_string_append(out, ", which is held for reading");
    } else if (node->condition == CONDITION_WAITING &&
               (wait->kind == WAIT_READ || wait->kind == WAIT_WRITE)) {
        g_string_append(out, ", whose other end only this process holds");
    }
}

static bool is_running(const Thread *thread)
{
    return !thread_is_asleep(&thread->last) && thread->wait.kind != WAIT_GIL;
}

static bool waits_in_runtime(const Node *node)
{
    return node->waits_for_gpu &&
           (thread_runtime_entry(node->thread) || activity_is_polling_gpu(node->thread));
}

char *phrase_doing(const Node *node)
{
    const Thread *thread = node->thread;
    if (node->condition == CONDITION_STOPPED)
        return g_strdup("is stopped");
    if (is_running(thread)) {
        g_autofree char *where = phrase_loop(thread);
        return g_strdup_printf("%s in %s at %.0f%% CPU",
                               node->condition == CONDITION_SPINNING ? "loops" : "runs", where,
                               100 * activity_cpu_share(thread));
    }
    g_autofree char *what =
        waits_in_runtime(node) ? phrase_runtime_call(thread) : phrase_wait(node);
    return g_strconcat(waits_in_runtime(node) ? phrase_call_verb(thread) : "waits ", what, nullptr);
}

char *phrase_caller(const Node *node)
{
    const Thread *thread = node->thread;
    if (is_running(thread))
        return phrase_loop(thread);
    bool is_in_runtime = waits_in_runtime(node) || thread_find_runtime_reentry(thread);
    const CodeLocation *caller =
        stack_authored_location(&thread->stack, is_in_runtime ? thread->process->exe : nullptr);
    char *where = phrase_runtime_frame(thread);
    const Frame *called = where ? nullptr : thread_find_tail_called(thread);
    if (called) {
        g_autofree char *location = phrase_location(called->location);
        return g_strconcat("a handler's tail call of ", location, nullptr);
    }
    return where || !caller ? where : phrase_line(caller) ?: phrase_location(caller);
}

char *phrase_link(const Node *node, const Process *about)
{
    const Thread *thread = node->thread;
    g_autofree char *who = capitalised(phrase_thread(thread, about));
    g_autofree char *doing = phrase_doing(node);
    if (node->condition == CONDITION_STOPPED || is_running(thread))
        return g_strdup_printf("%s %s.", who, doing);
    g_autofree char *where = phrase_caller(node);
    GString *out = g_string_new(nullptr);
    g_string_printf(out, "%s%s%s%s %s", who, where ? ", in " : "", where ?: "", where ? "," : "",
                    doing);
    if (!waits_in_runtime(node))
        append_dependence(out, node, about);
    return g_string_free(g_string_append_c(out, '.'), FALSE);
}

const char *display_role_name(DisplayRole role)
{
    return role == DISPLAY_X         ? "X server"
           : role == DISPLAY_WAYLAND ? "Wayland compositor"
                                     : nullptr;
}
