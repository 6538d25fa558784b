/* Healthy programs whose everyday habits resemble a deadlock or a spin. */
#include "test_program.h"

#include <cerrno>
#include <chrono>
#include <csignal>
#include <ctime>
#include <mutex>
#include <thread>

#include <fcntl.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <unistd.h>

namespace
{

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

OWN_FRAME void spin_until(Clock::time_point deadline)
{
    while (Clock::now() < deadline)
        ;
}

OWN_FRAME void advance_world()
{
    static volatile unsigned long frame;

    frame = frame + 1;
}

/* Sleeping is too coarse for a frame limiter, so nearly all the time goes to reading the clock,
 * which needs no system call. */
void pace_frames_by_spinning()
{
    announce_reached();
    for (auto next_frame = Clock::now();; next_frame += 33ms) {
        spin_until(next_frame);
        advance_world();
    }
}

sem_t sample_due;

/* The only thread waits on a private semaphore with no deadline; a timer's handler posts it. */
void sample_on_timer_signal()
{
    struct sigaction action = {};
    sigevent event = {};
    const itimerspec period = {{20, 0}, {20, 0}};
    timer_t timer;

    action.sa_handler = [](int) { sem_post(&sample_due); };
    action.sa_flags = SA_RESTART;
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGRTMIN;
    REQUIRE(sem_init(&sample_due, 0, 0) == 0);
    REQUIRE(sigaction(SIGRTMIN, &action, nullptr) == 0);
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &period, nullptr) == 0);
    announce_reached();
    for (;;)
        if (sem_wait(&sample_due) == 0)
            advance_world();
}

[[noreturn]] OWN_FRAME void answer_each_message(int input, int output)
{
    for (unsigned long step;;) {
        REQUIRE(read(input, &step, sizeof step) == sizeof step);
        step++;
        REQUIRE(write(output, &step, sizeof step) == sizeof step);
    }
}

/* An agent and its simulator take turns. Looked at one after the other, each is often reading a
 * pipe that only the other can write. */
void step_simulator_in_lockstep()
{
    const unsigned long first_step = 0;
    int actions[2];
    int observations[2];

    REQUIRE(pipe(actions) == 0 && pipe(observations) == 0);
    if (fork_child() == 0) {
        close(actions[1]);
        close(observations[0]);
        answer_each_message(actions[0], observations[1]);
    }
    close(actions[0]);
    close(observations[1]);
    REQUIRE(write(actions[1], &first_step, sizeof first_step) == sizeof first_step);
    announce_reached();
    answer_each_message(observations[0], actions[1]);
}

std::timed_mutex scene_lock;
std::timed_mutex texture_lock;
pthread_barrier_t rendezvous;

[[noreturn]] OWN_FRAME void render_frames()
{
    for (;;) {
        std::lock_guard scene(scene_lock);

        pthread_barrier_wait(&rendezvous);
        {
            std::lock_guard textures(texture_lock);

            advance_world();
        }
        pthread_barrier_wait(&rendezvous);
    }
}

[[noreturn]] OWN_FRAME void evict_textures()
{
    for (;;) {
        {
            std::lock_guard textures(texture_lock);

            pthread_barrier_wait(&rendezvous);
            if (scene_lock.try_lock_for(4s))
                scene_lock.unlock();
        }
        /* Retaking the lock before the renderer has had it would deadlock for real. */
        pthread_barrier_wait(&rendezvous);
    }
}

/* Two locks are taken in opposite order, but the evictor's wait has a deadline and it then backs
 * off, so every round ends with a frame. */
void back_off_from_lock_cycle()
{
    REQUIRE(pthread_barrier_init(&rendezvous, nullptr, 2) == 0);
    std::thread evictor(evict_textures);
    announce_reached();
    render_frames();
}

/* Between jobs the worker sleeps inside open, with no descriptor for the FIFO and no peer. Anyone
 * who opens the path for writing wakes it. */
void await_jobs_on_fifo()
{
    const char *const path = "jobs.fifo";
    char job[256];

    REQUIRE(mkfifo(path, 0600) == 0 || errno == EEXIST);
    announce_reached();
    for (;;) {
        int jobs = open(path, O_RDONLY | O_CLOEXEC);

        REQUIRE(jobs >= 0);
        while (read(jobs, job, sizeof job) > 0)
            advance_world();
        close(jobs);
    }
}

} // namespace

const struct scenario scenarios[] = {
    {"spinning-frame-limiter", pace_frames_by_spinning},
    {"timer-posted-semaphore", sample_on_timer_signal},
    {"lockstep-simulator", step_simulator_in_lockstep},
    {"lock-cycle-with-back-off", back_off_from_lock_cycle},
    {"fifo-job-queue", await_jobs_on_fifo},
    {nullptr, nullptr},
};
