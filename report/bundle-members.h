/* Writes a report and the raw data behind it as a bundle's members. */
#pragma once

#include "lib/model/snapshot.h"

bool members_write_report(int fd, const Snapshot *snapshot, json_t *report,
                          const Redactor *redactor, uid_t reader, bool has_core);

#define MEMBERS_TYPE G_VARIANT_TYPE("a(say)")

GVariantBuilder *members_new(void);
void members_add(GVariantBuilder *members, const char *name, const GString *contents);
/* Takes `members`. */
bool members_write(GVariantBuilder *members, int fd);
