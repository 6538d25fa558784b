/* A Wayland compositor with the thread structures of real ones. The socket's name is the scenario's
 * argument. The faulty driver must be preloaded for a fault to have any effect. */
#include "faults.h"
#include "opencl_common.h"

#include <dlfcn.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <wayland-server.h>

static constexpr long FRAME_NANOSECONDS = 16'000'000;

static struct wl_display *display;
static pthread_mutex_t scene_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t scene_changed = PTHREAD_COND_INITIALIZER;
static bool has_damage, has_long_frame;
static _Atomic uint32_t pending_fault;

static void commit_surface(struct wl_client *, struct wl_resource *)
{
    if (has_long_frame)
        finish();
    pthread_mutex_lock(&scene_lock);
    has_damage = true;
    pthread_cond_signal(&scene_changed);
    pthread_mutex_unlock(&scene_lock);
}

static void ignore_frame_request(struct wl_client *, struct wl_resource *, uint32_t)
{
}

static void ignore_rectangle(struct wl_client *, struct wl_resource *, int32_t, int32_t, int32_t,
                             int32_t)
{
}

/* The width of the damage is a fault for the render thread. */
static void damage_surface(struct wl_client *, struct wl_resource *, int32_t, int32_t,
                           int32_t width, int32_t)
{
    pending_fault = (uint32_t)width;
}

static void create_surface(struct wl_client *client, struct wl_resource *, uint32_t id)
{
    static const struct wl_surface_interface requests = {
        .damage = damage_surface, .frame = ignore_frame_request, .commit = commit_surface};

    wl_resource_set_implementation(wl_resource_create(client, &wl_surface_interface, 1, id),
                                   &requests, nullptr, nullptr);
}

static void create_region(struct wl_client *client, struct wl_resource *, uint32_t id)
{
    static const struct wl_region_interface requests = {.add = ignore_rectangle};

    wl_resource_set_implementation(wl_resource_create(client, &wl_region_interface, 1, id),
                                   &requests, nullptr, nullptr);
}

static void bind_compositor(struct wl_client *client, void *, uint32_t, uint32_t id)
{
    static const struct wl_compositor_interface requests = {create_surface, create_region};

    wl_resource_set_implementation(wl_resource_create(client, &wl_compositor_interface, 1, id),
                                   &requests, nullptr, nullptr);
}

/* With SOCKET_FD set, a wrapper has made the socket and keeps its lock. */
static void create_display(void)
{
    const char *socket_fd = getenv("SOCKET_FD");

    display = wl_display_create();
    REQUIRE(wl_global_create(display, &wl_compositor_interface, 1, nullptr, bind_compositor));
    REQUIRE((socket_fd ? wl_display_add_socket_fd(display, (int)strtol(socket_fd, nullptr, 10))
                       : wl_display_add_socket(display, scenario_argument())) == 0);
    announce_reached();
}

/* A toolkit's loop polls libwayland's epoll descriptor among others. */
[[noreturn]] static void *serve_clients(void *)
{
    struct wl_event_loop *loop = wl_display_get_event_loop(display);
    struct pollfd awaited[] = {
        {.fd = wl_event_loop_get_fd(loop), .events = POLLIN},
        {.fd = eventfd(0, 0), .events = POLLIN},
        {.fd = timerfd_create(CLOCK_MONOTONIC, 0), .events = POLLIN},
    };

    for (;;) {
        poll(awaited, 3, -1);
        wl_event_loop_dispatch(loop, 0);
        wl_display_flush_clients(display);
    }
}

/* As on libinput's epoll descriptor, with no device. */
[[noreturn]] static void *read_input(void *)
{
    struct pollfd awaited[] = {{.fd = epoll_create1(0), .events = POLLIN},
                               {.fd = eventfd(0, 0), .events = POLLIN}};

    for (;;)
        poll(awaited, 2, -1);
}

static OWN_FRAME void draw_frame(void)
{
    typeof(inject_fault) *call_driver = dlsym(RTLD_DEFAULT, "inject_fault");
    uint32_t fault = atomic_exchange(&pending_fault, 0);

    if (!fault)
        return;
    announce_culprit();
    if (fault == FAULT_GPU_WAIT)
        clWaitForEvents(1, &(cl_event){clCreateUserEvent(context, nullptr)});
    if (call_driver)
        call_driver(fault);
}

[[noreturn]] static void *render_on_damage(void *)
{
    for (;;) {
        pthread_mutex_lock(&scene_lock);
        while (!has_damage)
            pthread_cond_wait(&scene_changed, &scene_lock);
        has_damage = false;
        pthread_mutex_unlock(&scene_lock);
        draw_frame();
    }
}

static void *render_on_vblank(void *)
{
    const struct timespec period = {.tv_nsec = FRAME_NANOSECONDS};
    struct pollfd vblank = {.fd = timerfd_create(CLOCK_MONOTONIC, 0), .events = POLLIN};
    uint64_t count;

    timerfd_settime(vblank.fd, 0, &(struct itimerspec){period, period}, nullptr);
    while (poll(&vblank, 1, -1) > 0 && read(vblank.fd, &count, sizeof(count)) > 0)
        draw_frame();
    give_up("the vblank timer failed");
}

static void serve_beside(const char *name, void *(*run)(void *))
{
    open_device();
    create_display();
    start_thread(name, run, nullptr);
    serve_clients(nullptr);
}

static void serve_beside_input_thread(void)
{
    serve_beside("input", read_input);
}

static void serve_beside_damage_renderer(void)
{
    serve_beside("render", render_on_damage);
}

static void serve_beside_vblank_renderer(void)
{
    serve_beside("render", render_on_vblank);
}

/* At the first commit, the main thread waits for a software driver that keeps computing. */
static void render_in_software(void)
{
    open_device();
    enqueue_kernel("iterate", 0, nullptr);
    clFlush(queue);
    has_long_frame = true;
    create_display();
    serve_clients(nullptr);
}

/* The main thread leaves its own event loop at the first line of input, and waits for a second. */
static void serve_on_side_thread(void)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};

    create_display();
    start_thread("wayland", serve_clients, nullptr);
    epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    epoll_wait(epoll, &event, 1, -1);
    wait_for_line();
    announce("left");
    wait_for_line();
}

const struct scenario scenarios[] = {
    {"input-thread", serve_beside_input_thread},
    {"renders-on-damage", serve_beside_damage_renderer},
    {"renders-on-vblank", serve_beside_vblank_renderer},
    {"renders-in-software", render_in_software},
    {"serves-on-side-thread", serve_on_side_thread},
    {nullptr, nullptr},
};
