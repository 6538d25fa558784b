/* The processes that the daemon samples, and why. */
#pragma once

#include "daemon/monitor/discovery.h"
#include "daemon/monitor/driver-threads.h"
#include "daemon/monitor/monitored-process.h"

typedef struct {
    const Config *config;
    Tracing tracing;
    Discovery *discovery;
    GHashTable *by_pid; /* Pid to MonitoredProcess. */
    DriverThreads driver_threads;
    bool admits_all; /* Not only GPU clients. */
    void (*on_removal)(MonitoredProcess *monitored);
} ProcessTable;

void process_table_init(ProcessTable *process_table, const Config *config, Probes *probes,
                        pid_t under);
void process_table_clear(ProcessTable *process_table);

MonitoredProcess *process_table_find(const ProcessTable *process_table, pid_t pid);
MonitoredProcess *process_table_find_client(const ProcessTable *process_table, pid_t pid);
/* An array of MonitoredProcess, by pid. */
GPtrArray *process_table_list_clients(const ProcessTable *process_table);
/* NULL if it is gone or out of bounds. A peer stays only while it keeps being asked for. */
MonitoredProcess *process_table_add(ProcessTable *process_table, pid_t pid, Reason reason);

/* Takes in the finished inspections, waiting up to `seconds` for each of the others. */
void process_table_admit(ProcessTable *process_table, double seconds);
void process_table_sample(ProcessTable *process_table, double now);
/* The client's candidate combined with those of `peers`, since a healthy wait can become a hang
 * through what the other side does. Adds the peers to the table. */
HangCandidate process_table_get_candidate(ProcessTable *process_table,
                                          const MonitoredProcess *client, const pid_t *peers,
                                          size_t peer_count, double now, double settle);
