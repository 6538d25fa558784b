/* One `hangwatch run`: its processes, and the channel to its private daemon. */
#pragma once

#include "cli/run/signals.h"
#include "cli/verbs.h"

typedef struct {
    const Arguments *arguments;
    pid_t command;
    pid_t daemon; /* 0 once it has exited. */
    int channel;
    Signals signals;
    bool has_ended;
    int status;            /* The command's, as waitpid gives it. */
    char *kill_reason;     /* Set once the daemon says to kill the command. */
    GHashTable *locations; /* Pid to a line on where the daemon last saw its main thread. */
} Session;

typedef struct {
    pid_t pid;
    int fd;       /* The bundle, or the stacks as text; -1 if the daemon gave no answer. */
    char *bundle; /* May be NULL, as may `error`. */
    char *error;
} Capture;

void session_reap(Session *session);
/* An array of pid_t: the command's live processes, orphans included, parents first. */
GArray *session_list_processes(const Session *session);
/* Takes `text`. Standard output is the command's, so only JSON, which was asked for, goes there. */
void session_print(GString *text, bool is_json);

/* Acts on one message from the daemon. */
void session_receive(Session *session);
/* An array of Capture, one for each process: its dump, or only its stacks. */
GArray *session_capture(Session *session, bool is_dump, double timeout_seconds);
/* Sends `signal` to every process, and waits for them to exit. False if some have not. */
bool session_end_processes(Session *session, int signal);
