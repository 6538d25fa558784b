#include "report/job/rank-ranges.h"

#include <string.h>

#include "lib/base/each.h"
#include "lib/model/job-facts.h"

static constexpr size_t MAX_RANGES_LENGTH = 48;

static int get_rank(const GPtrArray *ranks, guint index)
{
    return ((const ProcessFacts *)ranks->pdata[index])->rank;
}

static void append_range(GString *out, int first, int last)
{
    if (first <= last)
        g_string_append_printf(out, "%s%d", out->len ? "," : "", first);
    if (first < last)
        g_string_append_printf(out, "-%d", last);
}

char *ranks_format_ranges(const GPtrArray *ranks)
{
    GString *out = g_string_new(nullptr);
    for (guint first = 0, next = 1; first < ranks->len; next++) {
        if (next < ranks->len && get_rank(ranks, next) == get_rank(ranks, next - 1) + 1)
            continue;
        append_range(out, get_rank(ranks, first), get_rank(ranks, next - 1));
        first = next;
    }
    return g_string_free(out, FALSE);
}

char *ranks_format_missing(const GPtrArray *ranks, int world_size)
{
    GString *out = g_string_new(nullptr);
    int expected = 0;
    FOR_EACH(ProcessFacts, facts, ranks) {
        append_range(out, expected, facts->rank - 1);
        expected = facts->rank + 1;
    }
    append_range(out, expected, world_size - 1);
    return g_string_free(out, FALSE);
}

char *ranks_format_label(const char *ranges)
{
    const char *end = strchrnul(ranges + strnlen(ranges, MAX_RANGES_LENGTH), ',');
    return g_strdup_printf("rank%s %.*s%s", strpbrk(ranges, ",-") ? "s" : "", (int)(end - ranges),
                           ranges, *end ? ",..." : "");
}
