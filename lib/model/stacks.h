/* What a thread's frames say about it. */
#pragma once

#include "lib/model/libraries.h"
#include "lib/model/snapshot.h"

/* In the C or C++ library, the dynamic linker or the vDSO. */
bool location_is_system(const CodeLocation *location);
bool location_is_agent(const CodeLocation *location);
/* In either of those, or in a GPU runtime or one of its layers. */
bool location_is_plumbing(const CodeLocation *location);

/* The innermost frame of the program or of a library other than the system's; may be NULL. */
const Frame *stack_own_frame(const Stack *stack);
/* Whether the system library's frames at the top include a function with one of `roles`. */
bool stack_top_has_role(const Stack *stack, FunctionRole roles);
/* The innermost frame whose function has one of `roles`. */
const Frame *stack_find(const Stack *stack, FunctionRole roles);
const Frame *stack_signal_frame(const Stack *stack);
/* If a signal handler waits inside the C library, in the very function that it interrupted or
 * anywhere in an interrupted allocator: the outer call. */
const Frame *stack_reentered_call(const Stack *stack);

/* If an event handler has left no frame, having ended in a tail call: the function that it called.
 */
const Frame *thread_find_tail_called(const Thread *thread);
/* If a GPU runtime has called the program, which is now inside the same library again: the
 * program's function that was called. */
const Frame *thread_find_runtime_reentry(const Thread *thread);
/* Also for a lock that only the names of its functions show to be one, as GLib's, Qt's and Rust's.
 */
bool thread_waits_for_lock(const Thread *thread);
WaitPurpose thread_get_wait_purpose(const Thread *thread);
/* Whether it waits for one particular event from its display, and leaves the others unhandled. */
bool thread_awaits_one_event(const Thread *thread);
/* Whether it is in the code of OpenMP, TBB or the like, and not in a task of theirs. */
bool thread_is_in_thread_pool(const Thread *thread);
/* Started by a GPU runtime, for its own purposes. */
bool thread_is_runtime_helper(const Thread *thread);
/* If the thread is inside a GPU runtime and not in a callback from it, the frame by which it
 * entered. */
const Frame *thread_runtime_entry(const Thread *thread);
