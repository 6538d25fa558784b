/* Who holds what, across the machine: open files, and the two ends of local sockets. Each table is
 * read once, when it is first needed. Other processes' files and maps are read in isolation. */
#pragma once

#include "capture/socket-tables.h"
#include "lib/model/maps.h"

typedef struct Holders Holders;

typedef struct {
    pid_t pid;
    int fd;
} Holder;

/* Selects descriptors by their fdinfo. With no key, it selects all. */
typedef struct {
    const char *key; /* A string literal. */
    int base;
    uint64_t mask, value; /* What the number under `key` must be, once masked. */
    bool is_negated;
} FdinfoFilter;

Holders *holders_new(void);
void holders_free(Holders *holders);
/* Why queries have gone unanswered; else NULL. */
const GError *holders_get_failure(const Holders *holders);

/* The descriptors that lead to `target`, as an array of Holder; may be NULL. */
const GArray *holders_of(Holders *holders, const char *target);
/* The same for those that have the filter's key and pass it. The caller owns the array. */
GArray *holders_find(Holders *holders, const char *target, FdinfoFilter filter);
const GArray *holders_of_socket(Holders *holders, uint64_t inode);
/* The other processes that map the same memory, as an array of pids; may be NULL. A pid of 0
 * stands for any that could not be read in time. */
GArray *holders_of_mapping(Holders *holders, const Mapping *mapping, pid_t except);
SocketTables *holders_get_socket_tables(Holders *holders);
/* NULL for any other kind of socket. `tid` is a thread that holds it. */
const UnixSocket *holders_unix_socket(Holders *holders, pid_t tid, uint64_t inode);
