/* The clocks, in seconds. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* CLOCK_MONOTONIC, which stands still while the machine is suspended. */
double monotonic_seconds(void);
/* Seconds since 1970. It changes when the clock is set. */
double wall_time_of_boot(void);
/* Of the calling thread. */
double thread_cpu_seconds(void);

void sleep_seconds(double seconds);
