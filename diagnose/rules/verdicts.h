/* What the rules for each kind of verdict build their verdicts from. */
#pragma once

#include "lib/model/diagnosis.h"

/* With no chain and no culprit yet. */
Verdict *verdict_new(const Process *process, VerdictKind kind, Cause cause);
/* With `node` as the culprit, and the main thread's way to it as the chain. */
Verdict *verdict_new_with_culprit(const Graph *graph, const Node *node, VerdictKind kind,
                                  Cause cause);
/* For a GPU wait or a spin of `node`, which `verdict` may blame if no thread that works could end
 * it. Takes `verdict`, and returns it with those that were set aside, or NULL. */
Verdict *verdict_unless_relieved(const Graph *graph, Verdict *verdict, const Node *node);
Verdict *verdict_mark_proven(Verdict *deadlock);
/* Adds to the culprits either the program's own spinning threads or its runtime's. */
void verdict_add_spinners(const Graph *graph, Verdict *verdict, bool helpers);
