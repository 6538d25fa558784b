#include "lib/base/clock.h"

#include <time.h>

double monotonic_seconds(void)
{
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

double wall_time_of_boot(void)
{
    struct timespec up = {};
    (void)clock_gettime(CLOCK_BOOTTIME, &up);
    return (double)g_get_real_time() / G_USEC_PER_SEC - (double)up.tv_sec;
}

double thread_cpu_seconds(void)
{
    struct timespec time = {};
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void sleep_seconds(double seconds)
{
    if (seconds > 0)
        g_usleep((gulong)(seconds * G_USEC_PER_SEC));
}
