/* Programs that look hung and are not. */
#include "test_program.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    HOUR_MILLISECONDS = 3600 * 1000,
    CELLS = 1 << 16,
    WORKING_SET = 16 << 20
};

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;

static void wait_for_input(void)
{
    announce_reached();
    poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
}

static void wait_for_timer(void)
{
    static pthread_cond_t tick = PTHREAD_COND_INITIALIZER;
    struct timespec deadline = {.tv_sec = time(nullptr) + HOUR_MILLISECONDS / 1000};

    pthread_mutex_lock(&state_lock);
    announce_reached();
    while (pthread_cond_timedwait(&tick, &state_lock, &deadline) == 0)
        ;
}

static void wait_for_signal(void)
{
    sigset_t awaited;

    sigemptyset(&awaited);
    sigaddset(&awaited, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
    announce_reached();
    while (sigwaitinfo(&awaited, nullptr) < 0)
        ;
}

static void wait_on_shared_memory(void)
{
    sem_t *work =
        mmap(nullptr, sizeof *work, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    REQUIRE(work != MAP_FAILED && sem_init(work, 1, 0) == 0);
    if (fork_child() == 0)
        keep_working();
    announce_reached();
    sem_wait(work);
}

static void *spin_for_life(void *unused)
{
    static volatile bool quitting;

    while (!quitting)
        ;
    return unused;
}

static void work_beside_spinner(void)
{
    start_thread("proxy", spin_for_life, nullptr);
    announce_reached();
    keep_working();
}

static void busy_poll_for_requests(void)
{
    struct pollfd listener = {.fd = socket(AF_UNIX, SOCK_STREAM, 0), .events = POLLIN};
    struct sockaddr any_name = {.sa_family = AF_UNIX};

    REQUIRE(bind(listener.fd, &any_name, sizeof any_name.sa_family) == 0);
    REQUIRE(listen(listener.fd, 1) == 0);
    announce_reached();
    while (poll(&listener, 1, 0) <= 0)
        ;
}

/* The logistic map never leaves (0, 1), and only a vector register changes. */
static void iterate_in_vector_registers(void)
{
    double value = 0.3;

    announce_reached();
    while (value > 0)
        value = 3.99 * value * (1 - value);
    announce("%f", value);
}

/* The general registers go round a short cycle while memory changes. */
static void iterate_in_memory(void)
{
    static unsigned cells[CELLS];

    announce_reached();
    for (unsigned i = 0;; i = (i + 1) % CELLS)
        __atomic_fetch_add(&cells[i], i, __ATOMIC_RELAXED);
}

static void compute_when_cpu_is_free(void)
{
    REQUIRE(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){}) == 0);
    iterate_in_vector_registers();
}

static void sleep_for_an_hour(void)
{
    sleep_milliseconds(HOUR_MILLISECONDS);
}

static void *want_lock(void *unused)
{
    announce_reached();
    pthread_mutex_lock(&state_lock);
    return unused;
}

static void hold_wanted_lock(void)
{
    pthread_mutex_lock(&state_lock);
    start_thread("waiter", want_lock, nullptr);
}

static void work_holding_lock(void)
{
    hold_wanted_lock();
    keep_working();
}

static void sleep_holding_lock(void)
{
    hold_wanted_lock();
    sleep_for_an_hour();
}

static void wait_for_sleeping_child(void)
{
    pid_t child = fork_child();

    if (child == 0)
        exec_scenario("sleeping");
    announce_reached();
    waitpid(child, nullptr, 0);
}

static void wait_for_working_peer(void)
{
    int ends[2];
    char reply;

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (fork_child() == 0) {
        close(ends[0]);
        keep_working();
    }
    close(ends[1]);
    announce_reached();
    REQUIRE(read(ends[0], &reply, 1) == 1);
}

static void write_through_to_storage(void)
{
    static const char block[4096];
    int file = open("checkpoint", O_WRONLY | O_CREAT | O_SYNC | O_CLOEXEC, 0600);

    announce_reached();
    for (off_t i = 0;; i = (i + 1) % 256)
        REQUIRE(pwrite(file, block, sizeof block, i * (off_t)sizeof block) > 0);
}

static void fault_pages_in(void)
{
    char *pages =
        mmap(nullptr, WORKING_SET, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(pages != MAP_FAILED);
    announce_reached();
    for (;;) {
        memset(pages, 1, WORKING_SET);
        madvise(pages, WORKING_SET, MADV_DONTNEED);
    }
}

const struct scenario scenarios[] = {
    {"awaiting-input", wait_for_input},
    {"awaiting-timer", wait_for_timer},
    {"awaiting-signal", wait_for_signal},
    {"awaiting-shared-memory", wait_on_shared_memory},
    {"spinning-helper", work_beside_spinner},
    {"busy-polling-server", busy_poll_for_requests},
    {"vector-loop", iterate_in_vector_registers},
    {"memory-loop", iterate_in_memory},
    {"starved", compute_when_cpu_is_free},
    {"working-holder", work_holding_lock},
    {"sleeping-holder", sleep_holding_lock},
    {"sleeping", sleep_for_an_hour},
    {"sleeping-child", wait_for_sleeping_child},
    {"working-peer", wait_for_working_peer},
    {"slow-storage", write_through_to_storage},
    {"page-faults", fault_pages_in},
    {nullptr, nullptr},
};
