#include "agent/command-fifos.h"

enum {
    CACHE_LINE = 64,
    STALE_NS = 50000000,
};

static unsigned choose_fifo(const AgentState *agent_state, const AgentRecord *queue, int32_t tid)
{
    const CommandFifo *own = &agent_state->fifos[queue->fifo];
    if (own->queue == queue->self)
        return !own->oldest || own->tid == tid ? queue->fifo : 0;
    for (unsigned fifo = 1; fifo < AGENT_FIFOS; fifo++)
        if (!agent_state->fifos[fifo].oldest)
            return fifo;
    return 0;
}

void fifo_join(StateWriter *writer, AgentRecord *queue, AgentRecord *command, int32_t tid)
{
    AgentState *agent_state = writer_get_state();
    unsigned number = queue->flags & FLAG_OUT_OF_ORDER ? 0 : choose_fifo(agent_state, queue, tid);
    if (!number)
        return;
    CommandFifo *fifo = &agent_state->fifos[number];
    if (fifo->queue != queue->self)
        __atomic_store_n(&agent_state->marks[number].timed_ns, 0, __ATOMIC_RELAXED);
    AgentRecord *previous = writer_get(writer, fifo->newest);
    *(previous ? &previous->link : &fifo->oldest) = fifo->newest = command->self;
    fifo->queue = queue->self;
    fifo->tid = tid;
    command->fifo = queue->fifo = (uint16_t)number;
}

bool fifo_pass(unsigned fifo, AgentRef command)
{
    AgentState *agent_state = writer_get_state();
    FifoMark *mark = agent_state ? &agent_state->marks[fifo] : nullptr;
    if (!mark || __atomic_load_n(&mark->timed_ns, __ATOMIC_RELAXED) != coarse_now())
        return false;
    /* A driver may call back out of order, and from several threads. */
    AgentRef passed = __atomic_load_n(&mark->passed, __ATOMIC_RELAXED);
    while (passed < command && !__atomic_compare_exchange_n(&mark->passed, &passed, command, true,
                                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        ;
    return true;
}

static void sweep(StateWriter *writer, CommandFifo *fifo, unsigned most)
{
    const AgentState *agent_state = writer_get_state();
    for (AgentRecord *oldest; most-- && (oldest = writer_get(writer, fifo->oldest)) &&
                              agent_work_has_ended(agent_state, oldest);) {
        fifo->oldest = oldest->link;
        writer_retire_work(writer, oldest);
    }
}

void fifo_make_room(StateWriter *writer, const AgentRecord *queue)
{
    if (!queue || !queue->fifo)
        return;
    AgentState *agent_state = writer_get_state();
    CommandFifo *fifo = &agent_state->fifos[queue->fifo];
    const AgentRecord *oldest = writer_get(writer, fifo->oldest);
    /* One at a time while commands come fast, so that the next takes over a cached record. */
    sweep(writer, fifo,
          oldest && oldest->since_ns + STALE_NS < queue->since_ns ? AGENT_RECORDS : 1);
    /* The driver's turn hides this fetch. */
    for (size_t at = 0; at < sizeof(AgentRecord); at += CACHE_LINE)
        __builtin_prefetch((char *)&agent_state->records[fifo->oldest % AGENT_RECORDS] + at, 1);
}

void fifos_sweep(StateWriter *writer)
{
    CommandFifo *fifos = writer_get_state()->fifos;
    for (CommandFifo *fifo = fifos; fifo < fifos + AGENT_FIFOS; fifo++)
        if (fifo->oldest)
            sweep(writer, fifo, AGENT_RECORDS);
}
