#include "diagnose/job/position.h"

#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/base/text.h"
#include "lib/model/libraries.h"

static bool is_messaging(const ReportFrame *frame)
{
    if (frame->is_python)
        return library_has_role(frame->file, LIBRARY_PYTHON_MESSAGING);
    return function_has_role(frame->function, FUNCTION_MESSAGING) ||
           library_has_role(frame->module, LIBRARY_MESSAGING);
}

static bool is_system(const ReportFrame *frame)
{
    return library_has_role(frame->module, LIBRARY_SYSTEM | LIBRARY_EVENT_LOOP);
}

static bool is_poll(const ReportFrame *frame)
{
    return function_has_role(frame->function, FUNCTION_MESSAGING_POLL);
}

static bool is_waiting_code(const ReportFrame *frame)
{
    return is_messaging(frame) || is_system(frame);
}

static bool is_own_code(const ReportFrame *frame)
{
    return frame->module && !is_waiting_code(frame);
}

static bool was_sampled_in(const ThreadFacts *thread, bool (*predicate)(const ReportFrame *))
{
    FOR_EACH_VALUE(SampledFrame, spot, thread->hot_spots)
        if (predicate(&spot->frame))
            return true;
    return false;
}

static bool is_mostly_in_own_code(const ThreadFacts *thread)
{
    double balance = 0;
    FOR_EACH_VALUE(SampledFrame, spot, thread->hot_spots)
        balance += (is_waiting_code(&spot->frame) ? -1 : 1) * (double)spot->sample_count;
    return balance > 0;
}

/* A thread that tests a request between periods of real work is not waiting for it. */
static bool is_polling(const ThreadFacts *thread, const ReportFrame *innermost)
{
    return !is_mostly_in_own_code(thread) &&
           (is_poll(innermost) || was_sampled_in(thread, is_messaging));
}

/* Outermost first, down to the first call into a messaging library. */
static GPtrArray *select_frames(const ThreadFacts *thread)
{
    GPtrArray *selected = g_ptr_array_new();
    for (guint i = thread->frames->len; i-- > 0;) {
        ReportFrame *frame = &g_array_index(thread->frames, ReportFrame, i);
        if (frame->is_plumbing)
            continue;
        g_ptr_array_add(selected, frame);
        if (is_messaging(frame))
            break;
    }
    if (selected->len > MAX_POSITION_FRAMES)
        g_ptr_array_remove_range(selected, MAX_POSITION_FRAMES / 2,
                                 selected->len - MAX_POSITION_FRAMES);
    return selected;
}

/* A thread that was sampled in a function enters and leaves whatever that function calls. */
static void remove_transient_calls(GPtrArray *frames, const ThreadFacts *thread)
{
    for (guint depth = 0; depth < frames->len; depth++) {
        const char *name = function_get_plain_name(((ReportFrame *)frames->pdata[depth])->function);
        FOR_EACH_VALUE(SampledFrame, spot, thread->hot_spots)
            if (*name && g_str_equal(name, function_get_plain_name(spot->frame.function)))
                g_ptr_array_set_size(frames, (int)depth + 1);
    }
}

static void truncate_to_own_code(GPtrArray *frames, const ThreadFacts *thread)
{
    remove_transient_calls(frames, thread);
    guint length = frames->len;
    while (length > 0 &&
           (is_system(frames->pdata[length - 1]) || is_poll(frames->pdata[length - 1])))
        length--;
    if (length > 0)
        g_ptr_array_set_size(frames, (int)length);
}

/* Keeps what is the same on every node. */
static ReportFrame normalize_frame(const ReportFrame *frame, bool keeps_site)
{
    const char *function = function_get_plain_name(frame->function);
    bool has_site = keeps_site && !is_system(frame);
    return (ReportFrame){
        .function = g_intern_string(*function ? function : nullptr),
        .module = g_intern_string(frame->module),
        .file = g_intern_string(frame->file && !is_system(frame) ? text_basename(frame->file)
                                                                 : nullptr),
        .offset = g_intern_string(has_site && !frame->file ? frame->offset : nullptr),
        .line = has_site ? frame->line : 0,
        .has_line = has_site && frame->has_line,
        .is_python = frame->is_python,
    };
}

/* Only call sites are compared: the innermost frame's line is arbitrary. */
static GArray *normalize_frames(const GPtrArray *frames)
{
    GArray *path = g_array_sized_new(FALSE, FALSE, sizeof(ReportFrame), frames->len);
    for (guint i = 0; i < frames->len; i++) {
        const ReportFrame frame = normalize_frame(frames->pdata[i], i + 1 < frames->len);
        g_array_append_val(path, frame);
    }
    return path;
}

/* Among the first `length` frames. A Python frame says more than the native ones that it called. */
static guint choose_location_index(const GPtrArray *frames, guint length)
{
    for (guint i = length; i-- > 0;)
        if (((const ReportFrame *)frames->pdata[i])->is_python)
            return i;
    return length - 1;
}

static Position compute_position(const ThreadFacts *thread)
{
    g_autoptr(GPtrArray) frames = select_frames(thread);
    const ReportFrame *innermost = frames->len ? frames->pdata[frames->len - 1] : &(ReportFrame){};
    bool is_in_call = is_messaging(innermost) && !is_poll(innermost);
    Position position = {
        .messaging = thread->messaging,
        .is_communicating =
            is_in_call || thread->messaging != MESSAGING_NOT_SEEN || is_polling(thread, innermost),
        .is_finalizing = is_in_call && function_has_role(innermost->function, FUNCTION_FINALIZE),
        .runs_own_code =
            is_in_call ? was_sampled_in(thread, is_own_code) : is_mostly_in_own_code(thread),
    };
    if (!is_in_call)
        truncate_to_own_code(frames, thread);

    position.frames = normalize_frames(frames);
    if (frames->len == 0)
        return position;
    position.has_call = is_in_call && frames->len > 1;
    if (position.has_call)
        position.call = normalize_frame(innermost, false);
    guint index = choose_location_index(frames, frames->len - (position.has_call ? 1 : 0));
    /* The line at which a thread sleeps is worth reporting, though not comparing. */
    bool is_asleep = !is_in_call && thread->hot_spots->len == 0;
    position.location = normalize_frame(frames->pdata[index], is_asleep || index + 1 < frames->len);
    return position;
}

bool position_set_from_main_thread(ProcessFacts *process, const ThreadFacts *thread)
{
    process->position = compute_position(thread);
    process->tid = thread->tid;
    process->is_wrapper =
        process->thread_count == 1 &&
        g_strv_contains(NAMES("wait4", "waitid", "waitpid", "rt_sigsuspend"), thread->system_call);
    return !process->position.is_communicating && g_str_has_prefix(thread->system_call, "futex");
}

bool position_set_from_other_thread(ProcessFacts *process, const ThreadFacts *thread)
{
    Position position = compute_position(thread);
    if (!position.is_communicating) {
        g_array_unref(position.frames);
        return false;
    }
    g_array_unref(process->position.frames);
    process->position = position;
    process->tid = thread->tid;
    return true;
}
