/* Libraries that are loaded on first use. With those that they bring, each takes a tenth to a
 * quarter of the time of a command that has no use for it. */
#pragma once

#define LIBARCHIVE "libarchive.so.13"
#define LIBDEBUGINFOD "libdebuginfod.so.1"
#define LIBSYSTEMD "libsystemd.so.0"

#define LAZY(library, function) ((typeof(&(function)))lazy_function(library, #function))

/* Exits if the library is missing. */
void *lazy_function(const char *library, const char *name);
