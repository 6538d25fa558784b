/* The processes of a job or of a tree, as arrays of pid_t. hangwatch's own are left out. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Those on this node. NULL if there is none. */
GArray *members_of_slurm_job(const char *id, GError **error);
GArray *members_of_tree(pid_t root);
