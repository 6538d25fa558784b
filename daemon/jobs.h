/* Runs hangwatch-capture from the event loop, and never waits for it. */
#pragma once

#include "daemon/daemon.h"
#include "lib/ipc/request.h"

typedef struct Job Job;

typedef struct {
    /* Returns whether the worker is to save a bundle. */
    bool (*on_diagnosis)(void *data, const DiagnosisSummary *diagnosis);
    /* Called once, last. `error` and `bundle` may each be NULL. */
    void (*on_end)(void *data, const char *error, const char *bundle, int output_fd);
    void *data;
    /* Called in place of `on_end`, if a snapshot was requested and made. */
    void (*on_snapshot)(void *data, int output_fd, int snapshot_fd);
} JobHandlers;

/* Whose quota a worker counts against. */
typedef struct {
    pid_t worker;
    uid_t user;
    bool is_user_requested;
} WorkerQuotaEntry;

/* Each user has a quota for their requests, and another for the daemon's own captures. */
bool jobs_have_capacity(const Daemon *daemon, uid_t user, bool is_user_requested);
/* Fills in what the daemon knows of the process. */
Job *job_start(Daemon *daemon, Request request, JobHandlers handlers, GError **error);
/* The job runs on, but calls no handler. */
void job_abandon(Job *job);

/* Ends late jobs, and reaps workers that have exited. */
void jobs_poll(Daemon *daemon, double now);
void jobs_end_all(Daemon *daemon);
