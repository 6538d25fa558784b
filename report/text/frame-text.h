/* The one place where a frame becomes text. */
#pragma once

#include "lib/base/json.h"
#include "lib/model/report-frame.h"

/* Each example is of a frame with a source line, then with only a function, then with neither. */
typedef enum {
    /* In a sentence: "draw at scene.c:88", "draw (viewer)", "viewer+0x1f40". */
    FRAME_STYLE_SITE,
    /* In a job's tree: "draw (scene.c:88)", "draw (viewer+0x1f40)", "?? (viewer+0x1f40)". */
    FRAME_STYLE_POSITION,
    /* A function that a rank has called: "draw", "draw", "viewer". */
    FRAME_STYLE_CALLEE,
    /* A stack's first column: "draw (inlined)", "draw", "??". */
    FRAME_STYLE_STACK_NAME,
    /* Its second: "viewer  scene.c:88", "viewer+0x1f40", "viewer+0x1f40". */
    FRAME_STYLE_STACK_LOCATION,
    /* "draw", "draw", "viewer+0x1f40". */
    FRAME_STYLE_HOT_SPOT,
    /* A flame graph's cell: "draw", "draw", "?? in viewer". */
    FRAME_STYLE_FLAME_NAME,
    /* Its tooltip: always "viewer". */
    FRAME_STYLE_FLAME_MODULE,
} FrameStyle;

/* Borrows the strings of `json`, which may be any value, or NULL. */
ReportFrame frame_from_json(const json_t *json);
char *frame_format(const ReportFrame *frame, FrameStyle style);
char *frame_format_json(const json_t *json, FrameStyle style);
