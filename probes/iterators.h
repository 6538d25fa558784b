/* Runs the BPF task iterators. Each function fails as its namesake in probes.h does. */
#pragma once

#include "lib/model/thread-state.h"

[[nodiscard]] GArray *iterator_read_threads(int program, pid_t pid, GError **error);
[[nodiscard]] bool iterator_read_thread(int program, pid_t tid, ThreadState *thread,
                                        GError **error);
[[nodiscard]] bool iterator_read_handlers(int program, pid_t tid, struct handlers_record *handlers,
                                          GError **error);
/* An array of struct history_record. */
GArray *iterator_read_histories(int program, pid_t pid, GError **error);
