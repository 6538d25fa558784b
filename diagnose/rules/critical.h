/* What the rules on critical threads share. */
#pragma once

#include "diagnose/holds.h"
#include "diagnose/outlook.h"
#include "diagnose/rules/rules.h"

/* HOLD_NONE until it has lasted a while. */
HoldKind get_hold_kind(const RuleInput *input, const Node *node);
/* Whether it is blocked, or does nothing but retry. */
bool is_waiting(const RuleInput *input, const Node *node);
/* A verdict that `is_weak`, or whose outlook is better than stuck, takes `long-wait`. NULL for a
 * dump that has too little to go on for one of those. */
Verdict *blame_outlook(const RuleInput *input, Outlook *outlook, Cause cause, bool is_weak);
void blame_critical_alone(Outlook *outlook, Obstacle obstacle);
/* NULL unless the threads that regularly woke it never will again. */
Verdict *blame_stopped_cycle(const RuleInput *input, const Node *node);
