/* Recognizes a report in JSON text, without parsing its threads. */
#pragma once

#include "lib/base/json-spans.h"

typedef struct {
    json_t *heading; /* "format", "time", "process", "verdict" and "system". */
    JsonSpan text, threads;
} RawReport;

/* Takes the next value off `rest`. If that is truncated, `rest` is left empty. */
bool raw_report_parse(RawReport *report, JsonSpan *rest, GError **error);
void raw_report_clear(RawReport *report);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RawReport, raw_report_clear)

/* Of a report or a heading; 0 if unknown. */
int64_t report_get_time_us(const json_t *report);
