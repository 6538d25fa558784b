#include "report/advice.h"

#include "lib/base/text.h"
#include "lib/model/stacks.h"
#include "report/absent-parties.h"
#include "report/observations.h"
#include "report/phrases.h"
#include "report/stall-phrases.h"

static char *advise_on_spin(const Verdict *verdict)
{
    const Thread *thread = verdict_get_culprit(verdict)->thread;
    const CodeLocation *location = thread_find_loop_location(thread);
    if (location && location->module && location->module != thread->process->runtime.module &&
        g_strcmp0(location->module, thread->process->exe) != 0)
        return g_strdup_printf("the loop is in %s; send this bundle to whoever maintains it.",
                               text_basename(location->module));
    return g_strdup("find what the loop's exit condition reads, and who was to change that.");
}

static char *advise_on_chain(const Verdict *verdict)
{
    return verdict->kind == VERDICT_SPIN
               ? advise_on_spin(verdict)
               : g_strdup("start from the last thread of the chain: find who was to end its wait.");
}

char *advice_format(const Diagnosis *diagnosis)
{
    const Verdict *verdict = diagnosis->verdict;
    if (advise_on_absent_cause(diagnosis))
        return g_strdup(advise_on_absent_cause(diagnosis));
    const Verdict *root = verdict_get_root(verdict);
    const char *tool = observations_injected_tool(root);
    const Process *process = root->process;
    if (tool && root->kind == VERDICT_DEADLOCK)
        return g_strdup_printf("run the program without %s preloaded.", tool);
    if (root->locked_out &&
        (root->cause != CAUSE_GPU || stall_is_hopeless(&verdict_get_culprit(root)->stall)))
        return g_strdup(
            "release the lock before waiting, if a thread that wants it is to end the wait.");
    switch (root->cause) {
    case CAUSE_STOPPED:
        return process->is_frozen ? g_strdup("thaw its cgroup.")
               : process_main_thread(process)->last.state == 't'
                   ? g_strdup_printf("have the debugger of pid %d continue or detach.",
                                     process->pid)
                   : g_strdup_printf("resume it with 'fg' or 'kill -CONT %d'.", process->pid);
    case CAUSE_CYCLE:
        if (root->culprits->len == 1)
            return g_strdup(stack_signal_frame(&verdict_get_culprit(root)->thread->stack)
                                ? "call only async-signal-safe functions in the handler."
                                : "look up the stack for the frame that took the lock first.");
        return g_strdup(
            wait_is_for_lock(&verdict_get_culprit(root)->thread->wait)
                ? "take the locks in one order, and hold none while waiting."
                : "finish the exchange before waiting: drain the pipe, or close its end.");
    case CAUSE_OWNER_GONE:
        return g_strdup("release the lock on every path out of a thread, and before fork.");
    case CAUSE_NO_WAKER:
        if (verdict_get_culprit(root)->thread->wait.kind == WAIT_FILE_LOCK)
            return g_strdup("open the file once, and lock it through that descriptor.");
        return g_strdup(
            "find who was to end that wait; a lost wake-up or work never submitted is usual.");
    case CAUSE_EVENT_LOOP:
        return g_strdup("do not block in an event handler: start the work, return, and take its "
                        "result as an event.");
    case CAUSE_HELD_LOCK:
        if (!thread_waits_for_lock(root->witness->thread))
            return advise_on_chain(root);
        return g_strdup("take the locks in one order, and hold none while waiting or polling.");
    case CAUSE_STOPPED_CYCLE:
        if (root->obstacle != OBSTACLE_EXITED)
            return advise_on_chain(root);
        return g_strdup(
            "find why it exited, and have it wake those that wait for it when it does.");
    case CAUSE_WAKE_CYCLE:
        return g_strdup("look for a lost wake-up, or for a stop request that wakes nobody.");
    case CAUSE_FAILED_CHILD:
    case CAUSE_AWAITED_THREAD:
    case CAUSE_STUCK_WORKER:
        return advise_on_chain(root);
    case CAUSE_STALLED_STREAM:
        return g_strdup(
            "read with a timeout, and let no daemon inherit a pipe that is read to its end.");
    case CAUSE_HOUSEKEEPING:
        return g_strdup(
            "find who was to end that wait, unless a thread that was not counted is to.");
    case CAUSE_SPIN:
        return advise_on_spin(root);
    case CAUSE_STALLED_WORK:
    case CAUSE_GPU:
        return g_strdup(stall_advice(&verdict_get_culprit(root)->stall)
                            ?: "check for a kernel that never ends, or an event or fence that is "
                               "never signalled.");
    case CAUSE_CALLBACK:
        return g_strdup("have the callback return at once, and leave waiting to another thread.");
    case CAUSE_FAULT:
    case CAUSE_DRIVER_THREAD:
        return g_strdup("send this bundle to whoever maintains the GPU's driver.");
    case CAUSE_KERNEL:
        return g_strdup("read its kernel stack and the kernel log; it may not respond to kill -9.");
    case CAUSE_GRAB:
        return g_strdup_printf("ending pid %d releases the grab.", root->filed_under->pid);
    case CAUSE_NOT_SERVING:
        return g_strdup(
            "send this bundle to whoever maintains the module at the top of that stack.");
    case CAUSE_BUS_HANDLER:
        return g_strdup("find who was to end the handler's wait; an asynchronous call would keep "
                        "the caller responsive.");
    case CAUSE_NO_BUS_REPLY:
        return g_strdup("look for a dialog that awaits an answer; otherwise the service has "
                        "dropped the call. Make the call asynchronous.");
    case CAUSE_AWAITS_BUS_REPLY:
    case CAUSE_WORKING:
    case CAUSE_IDLE:
    case CAUSE_POLLS_PATH:
    case CAUSE_POLLS_INPUT:
    case CAUSE_AWAITS_RANKS:
    case CAUSE_PEER:
        break;
    }
    return root == verdict ? nullptr
                           : g_strdup_printf("ending pid %d releases the lock.", process->pid);
}
