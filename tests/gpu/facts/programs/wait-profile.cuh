/* Classifies how the calling thread waits in a call: spinning, yielding or sleeping. */
#pragma once

#include "common.cuh"
#include <atomic>
#include <fstream>
#include <map>
#include <sys/resource.h>
#include <sys/syscall.h>

static thread_local long yield_count;

/* Overrides libc's function for the driver, since sampling /proc misses so short a call. */
extern "C" int sched_yield() noexcept
{
    yield_count++;
    return syscall(SYS_sched_yield);
}

/* Returns "running", or the number of the system call that the thread sleeps in. */
inline std::string read_system_call(pid_t thread_id)
{
    std::string number;
    std::ifstream("/proc/self/task/" + std::to_string(thread_id) + "/syscall") >> number;
    static const std::map<std::string, std::string> names = {
        {std::to_string(SYS_futex), "futex"},
        {std::to_string(SYS_ioctl), "ioctl"},
        {std::to_string(SYS_clock_nanosleep), "clock_nanosleep"},
#ifdef SYS_poll
        {std::to_string(SYS_poll), "poll"},
#endif
    };
    return names.contains(number) ? names.at(number) : number;
}

inline double get_thread_cpu_ms()
{
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

inline long get_sleep_count()
{
    rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

struct WaitProfile {
    double elapsed_ms, cpu_ms;
    long yield_count, sleep_count;
    std::string modal_system_call;
};

template <typename Function> WaitProfile profile_wait(Function call)
{
    std::atomic<bool> returned = false;
    std::map<std::string, int> sample_counts;
    std::thread sampler([&, thread_id = gettid()] {
        do {
            usleep(5000);
            sample_counts[read_system_call(thread_id)]++;
        } while (!returned);
    });
    WaitProfile profile = {0, get_thread_cpu_ms(), yield_count, get_sleep_count()};
    profile.elapsed_ms = measure_ms(call);
    profile.cpu_ms = get_thread_cpu_ms() - profile.cpu_ms;
    profile.yield_count = yield_count - profile.yield_count;
    profile.sleep_count = get_sleep_count() - profile.sleep_count;
    returned = true;
    sampler.join();
    profile.modal_system_call = std::ranges::max_element(sample_counts, {}, [](auto &entry) {
                                    return entry.second;
                                })->first;
    return profile;
}
