/* Draws what the agent recorded, and the platforms and devices on offer. Neither is trusted. */
#pragma once

#include <sys/types.h>

#include "lib/base/json.h"

void api_text(GString *out, const json_t *api, pid_t pid);
void platforms_text(GString *out, const json_t *platforms);
/* "load_scene at scene.c:88", from a frame; NULL for NULL. */
char *site_text(const json_t *site);
