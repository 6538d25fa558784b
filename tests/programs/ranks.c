/* An MPI job in which rank 2 does what the argument says in place of a collective. Each rank
 * prints "reached RANK PID" before it does its part. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "test_program.h"

static volatile unsigned long result;

static OWN_FRAME void sum_gradients(void)
{
    double value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    result++;
}

static OWN_FRAME void poll_for_peers(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int is_done = 0; !is_done; usleep(1))
        for (int i = 0; i < 500; i++)
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
}

static OWN_FRAME void await_batch(void)
{
    for (;;)
        pause();
}

static OWN_FRAME void await_message(void)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    result++;
}

/* Each rank makes its own calls, and spends all its time in them. */
static OWN_FRAME void relay(int rank)
{
    static char message[1 << 20];
    if (rank > 0)
        MPI_Recv(message, sizeof message, MPI_CHAR, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank < 3)
        MPI_Ssend(message, sizeof message, MPI_CHAR, rank + 1, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
}

static OWN_FRAME void compute(void)
{
    for (unsigned long state = 1;; result = state)
        state = state * 6364136223846793005 + 1442695040888963407;
}

int main(int argc, char **argv)
{
    const char *part = argc > 1 ? argv[1] : "";
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    sum_gradients();
    printf("reached %d %d\n", rank, getpid());
    (void)fflush(stdout);
    while (strcmp(part, "keep-step") == 0)
        sum_gradients();
    while (strcmp(part, "relay") == 0)
        relay(rank);
    if ((rank == 2 && strcmp(part, "receive") == 0) || strcmp(part, "all-receive") == 0)
        await_message();
    else if (rank != 2 && strcmp(part, "polled") == 0)
        poll_for_peers();
    else if (rank != 2)
        sum_gradients();
    else if (strcmp(part, "compute") == 0)
        compute();
    else if (strcmp(part, "finalize") != 0)
        await_batch();
    MPI_Finalize();
    return 0;
}
