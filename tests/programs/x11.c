/* X clients that hang their server, or wait on it. */
#include "faults.h"
#include "test_program.h"

#include <X11/Xlib.h>
#include <sys/wait.h>
#include <unistd.h>

static Display *connect_to_server(void)
{
    Display *display = XOpenDisplay(nullptr);

    REQUIRE(display);
    return display;
}

static void draw_with(enum fault fault)
{
    Display *display = connect_to_server();
    Window root = DefaultRootWindow(display);
    GC context = XCreateGC(display, root, GCForeground, &(XGCValues){.foreground = fault});

    XFillRectangle(display, root, context, 0, 0, 64, 64);
    announce_reached();
    XSync(display, False);
    give_up("the server survived the fault");
}

static void make_server_spin(void)
{
    draw_with(FAULT_SPIN);
}

static void make_server_count_polls(void)
{
    draw_with(FAULT_COUNTED_SPIN);
}

static void make_server_repeat_ioctl(void)
{
    draw_with(FAULT_REPEATED_IOCTL);
}

static void make_server_restart_ioctl(void)
{
    draw_with(FAULT_RESTARTED_IOCTL);
}

static void make_server_sleep(void)
{
    draw_with(FAULT_SLEEP);
}

static void make_round_trips(void)
{
    Display *display = connect_to_server();

    announce_reached();
    for (;;) {
        XSync(display, False);
        sleep_milliseconds(20);
    }
}

static void make_round_trip_for_each_line(void)
{
    Display *display = connect_to_server();

    announce_reached();
    for (;;) {
        wait_for_line();
        XSync(display, False);
    }
}

static void await_event(void)
{
    Display *display = connect_to_server();

    XSync(display, False);
    announce_reached();
    XNextEvent(display, &(XEvent){});
}

static void grab_server(void)
{
    Display *display = connect_to_server();

    XGrabServer(display);
    XSync(display, False);
    announce_culprit();
}

static void grab_and_block(void)
{
    grab_server();
    announce_reached();
    wait_for_line();
}

static void grab_and_wait_for_client(void)
{
    int grabbed[2];
    char byte;

    /* Forking first keeps the grabbing connection out of the child. */
    REQUIRE(pipe(grabbed) == 0);
    pid_t child = fork_child();
    if (child == 0) {
        REQUIRE(read(grabbed[0], &byte, 1) == 1);
        announce_stuck();
        connect_to_server();
        give_up("connected during a grab");
    }
    grab_server();
    REQUIRE(write(grabbed[1], "", 1) == 1);
    waitpid(child, nullptr, 0);
}

const struct scenario scenarios[] = {
    {"make-server-spin", make_server_spin},
    {"make-server-count-polls", make_server_count_polls},
    {"make-server-repeat-ioctl", make_server_repeat_ioctl},
    {"make-server-restart-ioctl", make_server_restart_ioctl},
    {"make-server-sleep", make_server_sleep},
    {"round-trips", make_round_trips},
    {"round-trip-for-each-line", make_round_trip_for_each_line},
    {"await-event", await_event},
    {"grab-and-block", grab_and_block},
    {"grab-and-wait-for-client", grab_and_wait_for_client},
    {nullptr, nullptr},
};
