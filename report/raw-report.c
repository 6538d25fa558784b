#include "report/raw-report.h"

#include <string.h>

#include "lib/base/error.h"
#include "report/bundle.h"

static bool check_report(const RawReport *report, GError **error)
{
    json_int_t format = json_get_int(report->heading, "format");
    if (format > BUNDLE_FORMAT)
        return bundle_check_format(report->heading, BUNDLE_REPORT, error);
    const char *missing = format != BUNDLE_FORMAT                        ? "format"
                          : !report->threads.start                       ? "threads"
                          : !json_object_get(report->heading, "verdict") ? "verdict"
                                                                         : nullptr;
    return !missing ||
           fail(error, "not a hangwatch bundle: the JSON has no \"%s\", as that of 'dump' has",
                missing);
}

bool raw_report_parse(RawReport *report, JsonSpan *rest, GError **error)
{
    static const char *const heading_keys[] = {"format", "time", "process", "verdict", "system"};
    const JsonSpan input = *rest;
    *report = (RawReport){.heading = json_object()};
    *rest = (JsonSpan){input.end, input.end};
    if (*input.start != '{')
        return fail(error, "not a hangwatch bundle: expected a JSON object, found '%.16s'",
                    input.start);
    JsonSpan members = json_span_inside(input);
    bool is_valid = true;
    for (JsonSpan key, value; json_span_next(&members, &key) && json_span_next(&members, &value);) {
        if (json_span_is_text(key, "threads"))
            report->threads = value;
        for (size_t i = 0; i < G_N_ELEMENTS(heading_keys); i++)
            if (json_span_is_text(key, heading_keys[i]) &&
                json_object_set_new(report->heading, heading_keys[i], json_span_parse(value)) < 0)
                is_valid = false;
    }
    const char *brace = members.start + strspn(members.start, " \t\r\n");
    if (*brace != '}')
        return fail(error, "a damaged bundle: its JSON is truncated or malformed");
    report->text = (JsonSpan){input.start, rest->start = brace + 1};
    return is_valid ? check_report(report, error)
                    : fail(error, "a damaged bundle: its JSON is malformed");
}

void raw_report_clear(RawReport *report)
{
    json_decref(report->heading);
}

int64_t report_get_time_us(const json_t *report)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time =
        g_date_time_new_from_iso8601(json_get_text(report, "time", ""), utc);
    return time ? g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time)
                : 0;
}
