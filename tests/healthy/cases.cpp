// Slow waits built from the C++ standard library. argv[1] selects the case.
#include <atomic>
#include <barrier>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <future>
#include <latch>
#include <map>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <string_view>
#include <thread>

using namespace std::chrono_literals;

namespace
{

constexpr auto DURATION = 8s;

std::jthread call_after_delay(auto function)
{
    return std::jthread([function] {
        std::this_thread::sleep_for(DURATION);
        function();
    });
}

int sleep_for_duration()
{
    std::this_thread::sleep_for(DURATION);
    return 0;
}

void run_steady_clock_loop()
{
    const auto deadline = std::chrono::steady_clock::now() + DURATION;
    while (std::chrono::steady_clock::now() < deadline) {
    }
}

void run_atomic_wait()
{
    std::atomic_flag flag;
    auto notifier = call_after_delay([&] {
        flag.test_and_set();
        flag.notify_all();
    });
    flag.wait(false);
}

void run_ticket_lock()
{
    std::atomic<int> next_ticket = 0;
    std::atomic<int> current_ticket = 0;
    auto hold_lock = [&] {
        const int ticket = next_ticket++;
        while (current_ticket != ticket) {
        }
        std::this_thread::sleep_for(DURATION / 2);
        current_ticket++;
    };
    std::jthread peer(hold_lock);
    hold_lock();
}

void run_future_polling()
{
    auto result = std::async(std::launch::async, sleep_for_duration);
    while (result.wait_for(0s) != std::future_status::ready) {
    }
}

void run_barrier_slow_completion()
{
    std::barrier barrier(2, []() noexcept { sleep_for_duration(); });
    std::jthread peer([&] { barrier.arrive_and_wait(); });
    barrier.arrive_and_wait();
}

// The second thread blocks on the initialization guard of the static variable.
void run_slow_static_initializer()
{
    auto get_value = [] {
        static const int value = sleep_for_duration();
        return value;
    };
    std::jthread peer(get_value);
    get_value();
}

void run_timed_mutex_inversion()
{
    std::timed_mutex mutexes[2];
    std::latch both_locked(2);
    auto lock_both = [&](int index) {
        std::scoped_lock first(mutexes[index]);
        both_locked.arrive_and_wait();
        std::unique_lock second(mutexes[1 - index], DURATION);
    };
    std::jthread peer(lock_both, 0);
    lock_both(1);
}

void run_stop_token_loop()
{
    std::jthread worker([](const std::stop_token &token) {
        while (!token.stop_requested()) {
        }
    });
    std::binary_semaphore never_released(0);
    static_cast<void>(never_released.try_acquire_for(DURATION));
}

// Two threads wake each other without doing work, which resembles a livelock.
void run_condition_variable_alternation()
{
    std::mutex mutex;
    std::condition_variable_any condition;
    std::stop_source source;
    int active_index = 0;
    auto alternate_with_peer = [&](int index) {
        std::unique_lock lock(mutex);
        while (!source.stop_requested()) {
            condition.wait(lock, source.get_token(), [&] { return active_index == index; });
            active_index = 1 - index;
            condition.notify_all();
        }
    };
    auto timer = call_after_delay([&] { source.request_stop(); });
    std::jthread peer(alternate_with_peer, 0);
    alternate_with_peer(1);
}

// main has returned, and a static destructor joins the worker.
void run_join_during_exit()
{
    static std::jthread worker(sleep_for_duration);
}

void run_shared_mutex_slow_reader()
{
    std::shared_mutex mutex;
    std::latch reader_started(1);
    std::jthread reader([&] {
        std::shared_lock lock(mutex);
        reader_started.count_down();
        sleep_for_duration();
    });
    reader_started.wait();
    std::scoped_lock lock(mutex);
}

} // namespace

int main(int argc, char **argv)
{
    const std::map<std::string_view, void (*)()> cases = {
        {"steady_clock_loop", run_steady_clock_loop},
        {"atomic_wait", run_atomic_wait},
        {"ticket_lock", run_ticket_lock},
        {"future_polling", run_future_polling},
        {"barrier_slow_completion", run_barrier_slow_completion},
        {"slow_static_initializer", run_slow_static_initializer},
        {"timed_mutex_inversion", run_timed_mutex_inversion},
        {"stop_token_loop", run_stop_token_loop},
        {"condition_variable_alternation", run_condition_variable_alternation},
        {"join_during_exit", run_join_during_exit},
        {"shared_mutex_slow_reader", run_shared_mutex_slow_reader},
    };
    if (argc != 2 || !cases.contains(argv[1])) {
        std::fprintf(stderr, "usage: %s CASE\n", argv[0]);
        return 2;
    }
    cases.at(argv[1])();
}
