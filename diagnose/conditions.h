/* Decides each thread's condition, from the facts of its own process alone. */
#pragma once

#include "diagnose/graph.h"

void conditions_assess(Graph *graph, const Process *process);
