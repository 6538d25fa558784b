/* Classifies text by its form. A run is a maximal sequence of ASCII letters and digits. */
#pragma once

#include <glib.h>

size_t run_get_length(const char *text);
/* The form of "worker", "CompilerThread" or "resnet50", or a number of at most 5 digits. */
bool run_is_word(const char *run, size_t length);
/* The form of a generated key. Many runs are neither this nor a word, such as "SDLAudioP15". */
bool run_is_random(const char *run, size_t length);

/* Whether the first `length` bytes hold only `punctuation` and runs that are words. */
bool text_is_words(const char *text, size_t length, const char *punctuation);
/* Whether they hold only `punctuation` and runs that are not random. */
bool text_is_identifier(const char *text, size_t length, const char *punctuation);
/* "512", "-1", "3e-4", "4g", "100000", or a few of them, as in "0,1", ":0" and "1920x1080". */
bool text_is_short_number(const char *text);
