/* Keeps what is needed if the command fails, since by then its processes are gone. */
#pragma once

#include <sys/types.h>

#include "lib/base/json.h"

typedef struct ExitReport ExitReport;

ExitReport *exit_report_new(void);
void exit_report_free(ExitReport *exit_report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ExitReport, exit_report_free)

/* The socket to which the agents send their AgentState. */
const char *exit_report_get_socket_name(const ExitReport *exit_report);
int exit_report_get_socket(const ExitReport *exit_report);
void exit_report_receive_agent_states(ExitReport *exit_report);
/* Records the command's threads, and its processes, which `pids` lists. */
void exit_report_record_processes(ExitReport *exit_report, pid_t command, const GArray *pids);

/* `status` is as waitpid gives it. */
json_t *exit_report_json(ExitReport *exit_report, char **command, pid_t pid, int status);
GString *exit_report_text(const json_t *exit_report);
