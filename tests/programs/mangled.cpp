/* What is particular to C++: mangled names and exceptions. */
#include "test_program.h"

#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>

namespace render
{
template <typename Item> class Queue
{
  public:
    OWN_FRAME void drain(const Item &item, long limit)
    {
        announce_reached();
        pause();
        total = item + limit;
    }

  private:
    volatile long total = 0;
};

static OWN_FRAME void submit()
{
    Queue<int> queue;

    queue.drain(1, 2);
}
} // namespace render

/* The agent brings libunwind, which has its own copy of the C++ unwinder's entry points. */
static void throw_and_catch()
{
    auto create_queue = reinterpret_cast<void *(*)(void *, void *, long, int *)>(
        load_symbol("libOpenCL.so.1", "clCreateCommandQueue"));
    auto create_context = reinterpret_cast<void *(*)(void *, long, void *, void *, int *)>(
        load_symbol("libOpenCL.so.1", "clCreateContextFromType"));
    int status = 0;

    for (int i = 0; i < 3; i++) {
        try {
            if (!create_queue(create_context(nullptr, 1, nullptr, nullptr, &status), nullptr, 0,
                              &status))
                throw std::runtime_error("error " + std::to_string(status));
        } catch (const std::exception &error) {
            announce("caught %s", error.what());
        }
    }
    std::thread([] { pthread_exit(nullptr); }).join();
}

const struct scenario scenarios[] = {
    {"method", render::submit},
    {"throwing", throw_and_catch},
    {nullptr, nullptr},
};
