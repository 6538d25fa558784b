#include "lib/base/words.h"

#include <stdint.h>
#include <string.h>

static constexpr size_t MAX_SIGNIFICANT_DIGITS = 5;
static constexpr size_t MAX_NUMBER_LENGTH = 12;
static constexpr size_t MAX_LIST_DIGITS = 10;
static constexpr size_t MAX_LIST_LENGTH = 64;
static constexpr size_t MAX_WORD_LETTERS = 16;
static constexpr size_t MAX_WORD_CONSONANTS = 4;
static constexpr size_t MIN_RANDOM_LENGTH = 8;

/* A segment is a number, or letters such as "audio", "Audio" or the "SDL" of "SDLAudio". */
typedef struct {
    size_t segment_count;
    size_t single_letter_count; /* Segments of one letter. */
    size_t max_letters;         /* In one segment. */
    size_t max_consonants;      /* In a row, in one segment. */
    size_t digit_count;
    bool has_inner_digits;
} RunForm;

size_t run_get_length(const char *text)
{
    size_t length = 0;
    while (g_ascii_isalnum(text[length]))
        length++;
    return length;
}

static bool starts_segment(const char *run, size_t index, size_t length)
{
    if (index == 0 || g_ascii_isdigit(run[index]) != g_ascii_isdigit(run[index - 1]))
        return true;
    return g_ascii_isupper(run[index]) && (g_ascii_islower(run[index - 1]) ||
                                           (index + 1 < length && g_ascii_islower(run[index + 1])));
}

static RunForm measure_run(const char *run, size_t length)
{
    RunForm form = {};
    for (size_t i = 0, letters = 0, consonants = 0; i < length; i++) {
        if (starts_segment(run, i, length)) {
            form.segment_count++;
            letters = consonants = 0;
        }
        if (g_ascii_isdigit(run[i])) {
            form.digit_count++;
            continue;
        }
        letters++;
        consonants = strchr("aeiouyAEIOUY", run[i]) ? 0 : consonants + 1;
        form.single_letter_count +=
            letters == 1 && (i + 1 == length || starts_segment(run, i + 1, length));
        form.has_inner_digits = form.digit_count > 0;
        form.max_letters = MAX(form.max_letters, letters);
        form.max_consonants = MAX(form.max_consonants, consonants);
    }
    return form;
}

bool run_is_word(const char *run, size_t length)
{
    RunForm form = measure_run(run, length);
    /* Short names are often abbreviations, such as "https" and "llvmpipe". */
    size_t max_consonants = MAX_WORD_CONSONANTS + (length <= MIN_RANDOM_LENGTH);
    return length <= 3 ||
           (!form.has_inner_digits && form.digit_count <= MAX_SIGNIFICANT_DIGITS &&
            form.max_letters <= MAX_WORD_LETTERS && form.max_consonants <= max_consonants &&
            (form.segment_count <= 2 ||
             (form.single_letter_count == 0 && form.segment_count * 4 <= length)));
}

bool run_is_random(const char *run, size_t length)
{
    RunForm form = measure_run(run, length);
    /* Generated keys change between cases and digits about every second character. */
    return length >= MIN_RANDOM_LENGTH &&
           (form.segment_count * 5 > length * 2 || form.max_letters > MAX_WORD_LETTERS + 4 ||
            form.digit_count > MAX_NUMBER_LENGTH ||
            (length >= 12 && form.max_consonants > MAX_WORD_CONSONANTS + 2));
}

static bool check_runs(const char *text, size_t length, const char *punctuation,
                       bool (*classify)(const char *, size_t), bool expected)
{
    for (size_t i = 0; i < length;) {
        size_t run_length = MIN(run_get_length(text + i), length - i);
        if (run_length ? classify(text + i, run_length) != expected : !strchr(punctuation, text[i]))
            return false;
        i += MAX(run_length, 1);
    }
    return length > 0;
}

bool text_is_words(const char *text, size_t length, const char *punctuation)
{
    return check_runs(text, length, punctuation, run_is_word, true);
}

bool text_is_identifier(const char *text, size_t length, const char *punctuation)
{
    return check_runs(text, length, punctuation, run_is_random, false);
}

/* Advances `cursor` past one number, and returns its count of significant digits, or SIZE_MAX. */
static size_t parse_number(const char **cursor)
{
    const char *start = *cursor + (**cursor == '-' || **cursor == '+');
    const char *end = start + strspn(start, G_CSET_DIGITS);
    guint64 integer = g_ascii_strtoull(start, nullptr, 10);
    bool is_power_of_two = *end != '.' && (integer & (integer - 1)) == 0;
    if (*end == '.')
        end += 1 + strspn(end + 1, G_CSET_DIGITS);
    if (end == start || (size_t)(end - start) > MAX_NUMBER_LENGTH)
        return SIZE_MAX;
    size_t digit_count = 0;
    size_t significant_count = 0;
    for (const char *digit = start + strspn(start, "0."); digit < end; digit++) {
        digit_count += *digit != '.';
        significant_count = *digit > '0' ? digit_count : significant_count;
    }
    /* An exponent, or the end of a range. */
    size_t marker_length = strspn(end, "eE+-");
    size_t exponent_length = strspn(end + marker_length, G_CSET_DIGITS);
    if (marker_length >= 1 && marker_length <= 2 && exponent_length >= 1 && exponent_length <= 2)
        end += marker_length + exponent_length;
    *cursor = end;
    return is_power_of_two ? 1 : significant_count;
}

bool text_is_short_number(const char *text)
{
    static const char *const units[] = {"",   "%",  "b",  "k",   "m",    "g",   "t",
                                        "kb", "mb", "gb", "kib", "mib",  "gib", "s",
                                        "ms", "us", "h",  "min", nullptr};
    if (strnlen(text, MAX_LIST_LENGTH + 1) > MAX_LIST_LENGTH)
        return false;
    size_t total_digits = 0;
    for (text += *text == ':';; text++) {
        size_t digit_count = parse_number(&text);
        /* A list of device indexes may be long. */
        total_digits += *text == ',' && digit_count <= 2 ? 0 : digit_count;
        if (digit_count > MAX_SIGNIFICANT_DIGITS || total_digits > MAX_LIST_DIGITS)
            return false;
        if (!*text || !strchr(",:x", *text))
            break;
    }
    g_autofree char *unit = g_ascii_strdown(text, -1);
    return g_strv_contains(units, unit);
}
