/* Wayland clients that hang their compositor, or wait on it. */
#include "faults.h"
#include "test_program.h"

#include <poll.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <wayland-client.h>

static struct wl_display *display;
static struct wl_compositor *compositor;

static void bind_compositor(void *data, struct wl_registry *registry, uint32_t name,
                            const char *interface, uint32_t version)
{
    (void)data;
    (void)version;
    if (strcmp(interface, wl_compositor_interface.name) == 0)
        compositor = wl_registry_bind(registry, name, &wl_compositor_interface, 1);
}

static void connect_to_compositor(void)
{
    static const struct wl_registry_listener listener = {.global = bind_compositor};

    display = wl_display_connect(nullptr);
    REQUIRE(display);
    wl_registry_add_listener(wl_display_get_registry(display), &listener, nullptr);
    REQUIRE(wl_display_roundtrip(display) >= 0 && compositor);
}

static void send_fault(enum fault fault)
{
    connect_to_compositor();
    wl_region_add(wl_compositor_create_region(compositor), 0, 0, (int32_t)fault, 1);
    announce_reached();
    wl_display_roundtrip(display);
    give_up("the compositor survived the fault");
}

static void make_compositor_spin(void)
{
    send_fault(FAULT_CORRUPT_LIST);
}

static void make_compositor_count_polls(void)
{
    send_fault(FAULT_COUNTED_SPIN);
}

static void make_compositor_sleep(void)
{
    send_fault(FAULT_SLEEP);
}

static void make_round_trips(void)
{
    connect_to_compositor();
    announce_reached();
    while (wl_display_roundtrip(display) >= 0)
        sleep_milliseconds(20);
}

/* As a toolkit does, it sends requests without waiting for them, and rests in its event loop. */
static void send_request_for_each_line(void)
{
    connect_to_compositor();
    struct pollfd awaited[] = {
        {.fd = STDIN_FILENO, .events = POLLIN},
        {.fd = wl_display_get_fd(display), .events = POLLIN},
        {.fd = timerfd_create(CLOCK_MONOTONIC, 0), .events = POLLIN},
    };
    announce_reached();
    while (poll(awaited, 3, -1) > 0 && awaited[0].revents) {
        wait_for_line();
        wl_compositor_create_region(compositor);
        wl_display_flush(display);
        announce("sent");
    }
}

/* A fault in a surface's damage reaches the test compositor's render thread. */
static void commit_frames(enum fault fault)
{
    static constexpr unsigned HEALTHY_FRAME_COUNT = 50;

    connect_to_compositor();
    struct wl_surface *surface = wl_compositor_create_surface(compositor);
    for (unsigned frame = 0; wl_display_roundtrip(display) >= 0; frame++) {
        sleep_milliseconds(30);
        if (frame == HEALTHY_FRAME_COUNT) {
            wl_surface_damage(surface, 0, 0, (int32_t)fault, 1);
            announce_reached();
        }
        wl_surface_commit(surface);
    }
}

static void commit_healthy_frames(void)
{
    commit_frames(0);
}

static void make_renderer_spin(void)
{
    commit_frames(FAULT_SPIN);
}

static void make_renderer_await_gpu(void)
{
    commit_frames(FAULT_GPU_WAIT);
}

/* A surface that is not shown gets no frame callback, which is what a buffer swap waits for. */
static void swap_while_hidden(void)
{
    connect_to_compositor();
    struct wl_surface *surface = wl_compositor_create_surface(compositor);
    wl_surface_frame(surface);
    wl_surface_commit(surface);
    announce_reached();
    wl_display_dispatch(display);
    give_up("the hidden surface got an event");
}

const struct scenario scenarios[] = {
    {"make-compositor-spin", make_compositor_spin},
    {"make-compositor-count-polls", make_compositor_count_polls},
    {"make-compositor-sleep", make_compositor_sleep},
    {"round-trips", make_round_trips},
    {"request-for-each-line", send_request_for_each_line},
    {"frames", commit_healthy_frames},
    {"make-renderer-spin", make_renderer_spin},
    {"make-renderer-await-gpu", make_renderer_await_gpu},
    {"hidden-window", swap_while_hidden},
    {nullptr, nullptr},
};
