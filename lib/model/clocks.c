#include "lib/model/clocks.h"

#include <glib.h>
#include <string.h>

static constexpr double NEAR_DEADLINE_SECONDS = 600;

static bool lies_between(double time, double now, double earliest, double latest)
{
    return time >= now + earliest && time <= now + latest;
}

static bool is_time_between(const Clocks *clocks, uint64_t value, double earliest, double latest)
{
    double as_double;
    memcpy(&as_double, &value, sizeof(as_double));
    double number = (double)value;
    const double readings[] = {number, number / 1e3, number / 1e6, number / 1e9, as_double};
    for (size_t i = 0; i < G_N_ELEMENTS(readings); i++)
        if (lies_between(readings[i], clocks->monotonic, earliest, latest) ||
            lies_between(readings[i], clocks->realtime, earliest, latest))
            return true;
    return clocks->cycles_per_second > 0 &&
           lies_between((number - clocks->cycles) / clocks->cycles_per_second, 0, earliest, latest);
}

bool clocks_match_now(const Clocks *clocks, uint64_t value, double seconds)
{
    return is_time_between(clocks, value, -seconds - 1.5, 1.5);
}

bool clocks_match_deadline(const Clocks *clocks, uint64_t value)
{
    /* Too many other numbers are as small as a time since boot in a coarse unit. */
    if (value <= UINT32_MAX)
        return lies_between((double)value, clocks->realtime, 0.5, NEAR_DEADLINE_SECONDS);
    return is_time_between(clocks, value, 0.5, NEAR_DEADLINE_SECONDS);
}
