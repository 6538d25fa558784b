/* Words for one thread, one wait, one location. Each result is the caller's to free. */
#pragma once

#include "lib/model/wait-graph.h"

static constexpr unsigned MAX_LISTED_PEERS = 32;

/* "keeps reaching new states"; a constant. */
const char *phrase_progress(Progress progress);
/* "viewer (pid 4120)". */
char *phrase_process(const Process *process);
/* 'thread 4124 "upload"', with its process unless that is `about`. */
char *phrase_thread(const Thread *thread, const Process *about);
/* "wait_for_ring (vendor_drv.so)", or the module and offset. */
char *phrase_location(const CodeLocation *location);
/* "train at job.py:12"; NULL if it has no frame in a language runtime. */
char *phrase_runtime_frame(const Thread *thread);
/* The call by which it entered a GPU runtime: "clFinish". NULL if it is in none. */
char *phrase_runtime_call(const Thread *thread);
/* What goes before that: "waits in " or "polls ". */
const char *phrase_call_verb(const Thread *thread);
/* Where a busy thread loops; NULL if it was not sampled. */
const CodeLocation *thread_find_loop_location(const Thread *thread);
char *phrase_loop(const Thread *thread);
/* "waits for mutex scene_lock", "loops in draw (viewer) at 100% CPU". */
char *phrase_doing(const Node *node);
/* The program's own function and line that the thread is at; NULL if none is known. */
char *phrase_caller(const Node *node);
/* A whole sentence on what the thread is doing, where, and on whom that depends. */
char *phrase_link(const Node *node, const Process *about);
/* Takes `text`, and gives it a capital letter. */
char *capitalised(char *text);

/* "X server", "Wayland compositor", or NULL. */
const char *display_role_name(DisplayRole role);
