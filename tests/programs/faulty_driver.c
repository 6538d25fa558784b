/* Preloaded into a real display server, this hangs it inside a request as a bad driver would. */
#include "faults.h"
#include "test_program.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile bool ring_has_space;

static OWN_FRAME void wait_for_ring(void)
{
    while (!ring_has_space)
        ;
}

static OWN_FRAME void count_ring_polls(void)
{
    static volatile uint32_t poll_count;
    struct timespec now;

    while (!ring_has_space)
        if (++poll_count % 1024 == 0)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

static OWN_FRAME void poll_device(void)
{
    int device = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    int pending = 0;

    while (ioctl(device, FIONREAD, &pending) == 0 && pending == 0)
        ;
    abort();
}

/* Without a GPU few ioctls sleep for ever; listening to a filter that allows everything does. */
static OWN_FRAME void wait_in_device(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {.len = 1, .filter = &allow};
    struct seccomp_notif notice = {};

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int device = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                              SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    while (ioctl(device, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0 && errno == EINTR)
        ;
    abort();
}

static OWN_FRAME void wait_for_fence(void)
{
    static sem_t fence;

    sem_init(&fence, 0, 0);
    while (sem_wait(&fence) < 0)
        ;
}

struct view {
    struct view *volatile next;
};

static OWN_FRAME void walk_views(void)
{
    static struct view views[] = {{&views[1]}, {&views[2]}, {&views[1]}};

    for (const struct view *view = views; view; view = view->next)
        ;
}

void inject_fault(uint32_t value)
{
    switch (value & 0xffffff) {
    case FAULT_SPIN:
        wait_for_ring();
        break;
    case FAULT_COUNTED_SPIN:
        count_ring_polls();
        break;
    case FAULT_REPEATED_IOCTL:
        poll_device();
        break;
    case FAULT_RESTARTED_IOCTL:
        wait_in_device();
        break;
    case FAULT_SLEEP:
        wait_for_fence();
        break;
    case FAULT_CORRUPT_LIST:
        walk_views();
        break;
    default:
        break;
    }
}

/* Probing a real card and its monitors can take this long. */
int listen(int fd, int n)
{
    int result = (int)syscall(SYS_listen, fd, n);
    if (getenv("SLOW_START") && unsetenv("SLOW_START") == 0)
        sleep(6);
    return result;
}

/* pixman's header is left out, because its releases differ in which pointers are const. */
int pixman_fill(void *bits, int stride, int bpp, int x, int y, int width, int height,
                uint32_t colour)
{
    static typeof(pixman_fill) *next;
    if (!next)
        next = dlsym(RTLD_NEXT, __func__);
    inject_fault(colour);
    return next(bits, stride, bpp, x, y, width, height, colour);
}
