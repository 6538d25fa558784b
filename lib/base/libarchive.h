/* libarchive, loaded on first use. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <glib.h>

#include "lib/base/lazy.h"

/* ARCHIVE(read_new) is archive_read_new. */
#define ARCHIVE(name) LAZY(LIBARCHIVE, archive_##name)

/* One that is being read. */
typedef struct archive Archive;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, ARCHIVE(read_free))
