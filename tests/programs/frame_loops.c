/* X clients with a frame loop of their own, as SDL's and GLFW's programs have, that stop drawing
 * in vain or for a reason. */
#include "test_program.h"

#include <X11/Xlib.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <unistd.h>

static constexpr int FRAME_COUNT = 50;
static constexpr int FRAME_MS = 40;

static Display *display;
static sem_t frame_queued, buffer_released, never_posted;
static volatile bool is_set;
static volatile float samples[4096];

static void *mix_audio(void *)
{
    for (float phase = 0;; sleep_milliseconds(20))
        for (size_t i = 0; i < sizeof samples / sizeof *samples; i++)
            samples[i] = phase++;
    return nullptr;
}

static void open_display(void)
{
    XInitThreads();
    display = XOpenDisplay(nullptr);
    REQUIRE(display);
    start_thread("audio", mix_audio, nullptr);
}

static OWN_FRAME void draw_frames(int count)
{
    for (int i = 0; i < count; i++) {
        XSync(display, False);
        sleep_milliseconds(FRAME_MS);
    }
}

static void start_frame_loop(void)
{
    open_display();
    draw_frames(FRAME_COUNT);
}

static OWN_FRAME void *poll_events(void *)
{
    for (;; sleep_milliseconds(FRAME_MS))
        XPending(display);
    return nullptr;
}

static OWN_FRAME void await_level(void)
{
    start_frame_loop();
    announce_stuck();
    sem_wait(&never_posted);
    is_set = true;
}

static OWN_FRAME void poll_fade(void)
{
    start_frame_loop();
    announce_stuck();
    while (!is_set)
        usleep(1000);
}

static OWN_FRAME void spin_in_frame(void)
{
    start_frame_loop();
    announce_stuck();
    while (!is_set)
        ;
}

static OWN_FRAME void *release_buffers(void *)
{
    for (int frame = 1;; frame++) {
        sem_wait(&frame_queued);
        sleep_milliseconds(FRAME_MS);
        if (frame < FRAME_COUNT)
            sem_post(&buffer_released);
        else
            announce_reached();
    }
    return nullptr;
}

/* It has a connection of its own, so that the main thread never holds it up. */
static OWN_FRAME void *render_frames(void *pauses)
{
    Display *own_display = XOpenDisplay(nullptr);

    for (int frame = 1; !pauses || frame < FRAME_COUNT; frame++) {
        XSync(own_display, False);
        sem_post(&frame_queued);
        sem_wait(&buffer_released);
    }
    announce_reached();
    sem_wait(&never_posted);
    return nullptr;
}

static void render_on_thread(bool pauses)
{
    open_display();
    start_thread("presenter", release_buffers, nullptr);
    start_thread("renderer", render_frames, pauses ? &display : nullptr);
    poll_events(nullptr);
}

static void lose_buffer(void)
{
    render_on_thread(false);
}

static void pause_renderer(void)
{
    render_on_thread(true);
}

static OWN_FRAME void *load_textures(void *)
{
    sleep_milliseconds(100);
    announce_stuck();
    while (!is_set)
        ;
    return nullptr;
}

static void spin_in_worker(void)
{
    start_frame_loop();
    start_thread("loader", load_textures, nullptr);
    for (;;)
        draw_frames(FRAME_COUNT);
}

static Bool is_selection(Display *, XEvent *event, XPointer)
{
    return event->type == SelectionNotify;
}

static OWN_FRAME void paste_selection(void)
{
    XEvent event;

    start_frame_loop();
    announce_stuck();
    XIfEvent(display, &event, is_selection, nullptr);
}

static OWN_FRAME void *receive_updates(void *)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int peer = socket(AF_INET, SOCK_DGRAM, 0);

    REQUIRE(bind(peer, (const struct sockaddr *)&address, sizeof address) == 0);
    announce_culprit();
    is_set = recv(peer, &(char){}, 1, 0) > 0;
    return nullptr;
}

static OWN_FRAME void stop_receiver(void)
{
    pthread_t receiver = start_thread("receiver", receive_updates, nullptr);

    start_frame_loop();
    announce_reached();
    pthread_join(receiver, nullptr);
    is_set = true;
}

static void await_stepper(void)
{
    start_frame_loop();
    start_thread("baker", tick_for_ever, nullptr);
    announce_reached();
    sem_wait(&never_posted);
}

static void minimize_window(void)
{
    start_frame_loop();
    announce_reached();
    poll_events(nullptr);
}

static void pause_beside_input_thread(void)
{
    open_display();
    start_thread("input", poll_events, nullptr);
    draw_frames(FRAME_COUNT);
    announce_reached();
    sem_wait(&never_posted);
}

static void *load_in_steps(void *)
{
    keep_working();
}

static void poll_for_loader(void)
{
    start_frame_loop();
    start_thread("loader", load_in_steps, nullptr);
    announce_reached();
    while (!is_set)
        usleep(1000);
}

/* As a server does that renders off the screen. */
static void await_first_request(void)
{
    open_display();
    for (int i = 0; i < FRAME_COUNT; i++)
        XSync(display, False);
    announce_reached();
    sem_wait(&never_posted);
}

const struct scenario scenarios[] = {
    {"frame-waits", await_level},
    {"frame-polls", poll_fade},
    {"frame-spins", spin_in_frame},
    {"buffer-is-lost", lose_buffer},
    {"worker-spins", spin_in_worker},
    {"event-never-comes", paste_selection},
    {"joins-receiver", stop_receiver},
    /* The rest are healthy. */
    {"awaits-stepper", await_stepper},
    {"renderer-pauses", pause_renderer},
    {"minimized", minimize_window},
    {"paused-beside-input", pause_beside_input_thread},
    {"polls-for-loader", poll_for_loader},
    {"offscreen-server", await_first_request},
    {nullptr, nullptr},
};
