/* A FIFO is the commands that one thread has put on one in-order queue, which end in that order. So
 * the driver's thread can report an end by moving one mark, with no lock and no memory that the
 * program's thread is writing, which halves what a quick command costs. The record stays until its
 * FIFO is next swept, and whoever reads the agent state goes by the mark. */
#pragma once

#include "agent/state-writer.h"

/* Sets the command's `fifo`, unless another thread has the queue's or none is free. */
void fifo_join(StateWriter *writer, AgentRecord *queue, AgentRecord *command, int32_t tid);
/* Reports that a command has completed, and needs no lock. Fails if the command may have taken long
 * enough to be timed, which writer_end_work is then to do. */
bool fifo_pass(unsigned fifo, AgentRef command);

/* Before a command is added: removes at least one record from the queue's FIFO, if one has ended.
 * `queue` may be NULL. */
void fifo_make_room(StateWriter *writer, const AgentRecord *queue);
/* Removes the records of all commands that have ended. */
void fifos_sweep(StateWriter *writer);
