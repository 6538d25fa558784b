#include "lib/base/redact.h"

#include <string.h>

#include "lib/base/hash.h"
#include "lib/base/words.h"

/* Shorter matches are mostly coincidence. */
static constexpr size_t GRAM_LENGTH = 6;
static constexpr size_t MAX_PREFIX_LENGTH = sizeof(uint64_t);
static constexpr size_t MIN_COMPONENT_LENGTH = 12;
static constexpr size_t MIN_KEY_LENGTH = 20;
static constexpr size_t TITLE_MATCH_LENGTH = 3;

#define WHITESPACE " \t\r\n"
#define VALUE_DELIMITERS WHITESPACE "/?&=:@#,;'\"()"

struct Redactor {
    GHashTable *grams;    /* Every GRAM_LENGTH bytes of each dropped run that is not a word. */
    GHashTable *prefixes; /* The first bytes of each dropped value, words included. */
    GHashTable *titles; /* From the start of a title to the count of its bytes that may be kept. */
};

static void *pack_bytes(const char *bytes, size_t length)
{
    uint64_t key = 0;
    memcpy(&key, bytes, MIN(length, sizeof(key)));
    return GSIZE_TO_POINTER(key);
}

static guint hash_packed_bytes(const void *key)
{
    return (guint)(hash_mix(0, GPOINTER_TO_SIZE(key)) >> 32);
}

Redactor *redactor_new(void)
{
    Redactor *redactor = g_new(Redactor, 1);
    *redactor = (Redactor){g_hash_table_new(hash_packed_bytes, nullptr),
                           g_hash_table_new(hash_packed_bytes, nullptr),
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr)};
    return redactor;
}

void redactor_free(Redactor *redactor)
{
    g_hash_table_unref(redactor->grams);
    g_hash_table_unref(redactor->prefixes);
    g_hash_table_unref(redactor->titles);
    g_free(redactor);
}

void redactor_add_value(Redactor *redactor, const char *value)
{
    for (const char *run = value; *run;) {
        size_t length = run_get_length(run);
        if (length >= GRAM_LENGTH && !run_is_word(run, length))
            for (size_t i = 0; i + GRAM_LENGTH <= length; i++)
                g_hash_table_add(redactor->grams, pack_bytes(run + i, GRAM_LENGTH));
        run += MAX(length, 1);
    }
    size_t value_length = strlen(value);
    if (value_length >= GRAM_LENGTH && !strchr(value, '/'))
        g_hash_table_add(redactor->prefixes, pack_bytes(value, value_length));
    for (const char *component = value; *component;) {
        size_t length = strcspn(component, VALUE_DELIMITERS);
        if (length >= MIN_COMPONENT_LENGTH)
            g_hash_table_add(redactor->prefixes, pack_bytes(component, length));
        component += MAX(length, 1);
    }
}

void redactor_add_title(Redactor *redactor, const char *title, const char *redacted_title)
{
    size_t kept_length = 0;
    while (title[kept_length] && title[kept_length] == redacted_title[kept_length])
        kept_length++;
    if (title[kept_length] && kept_length < TASK_NAME_SIZE - 1)
        g_hash_table_insert(
            redactor->titles,
            g_strndup(title, MIN(kept_length + TITLE_MATCH_LENGTH, TASK_NAME_SIZE - 1)),
            GSIZE_TO_POINTER(kept_length));
}

static bool has_dropped_gram(const Redactor *redactor, const char *run, size_t length)
{
    for (size_t i = 0; i + GRAM_LENGTH <= length; i++)
        if (g_hash_table_contains(redactor->grams, pack_bytes(run + i, GRAM_LENGTH)))
            return !run_is_word(run, length);
    return false;
}

static bool starts_dropped_value(const Redactor *redactor, const char *text)
{
    size_t max_length = strnlen(text, MAX_PREFIX_LENGTH);
    for (size_t length = GRAM_LENGTH; length <= max_length; length++)
        if (g_hash_table_contains(redactor->prefixes, pack_bytes(text, length)))
            return true;
    return false;
}

static bool is_secret_run(const Redactor *redactor, const char *run, size_t length, TextKind kind)
{
    /* In a sentence, a number is a thread's id or a count. */
    if (kind == TEXT_CODE)
        return strspn(run, G_CSET_DIGITS) < length && has_dropped_gram(redactor, run, length);
    /* Lowercase ones are nearly always content hashes. */
    bool is_key = kind == TEXT_PATH && length >= MIN_KEY_LENGTH &&
                  strspn(run, G_CSET_DIGITS G_CSET_a_2_z) < length && run_is_random(run, length);
    return is_key || has_dropped_gram(redactor, run, length);
}

static bool is_percent_encoded_delimiter(const char *text)
{
    return text[0] == '%' && (text[1] == '2' || text[1] == '3') && text[2] &&
           strchr("ADFadf", text[2]);
}

/* "epoch=3" is an ordinary part of a file's name. */
static bool starts_with_short_number(const char *text)
{
    size_t length = run_get_length(text);
    return length > 0 && strspn(text, G_CSET_DIGITS) == length && run_is_word(text, length);
}

/* Returns the offset from which a component is masked, or `length` if it is all kept. A component
 * ends at a slash or, in a sentence or a log, at white space. */
static size_t find_secret(const Redactor *redactor, const char *component, size_t length,
                          TextKind kind, bool is_in_path)
{
    const char *at_sign = memrchr(component, '@', length);
    size_t word_start = 0;
    for (size_t i = 0; i < length;) {
        const char *text = component + i;
        size_t run_length = run_get_length(text);
        if ((kind != TEXT_CODE && starts_dropped_value(redactor, text)) ||
            (run_length > 0 && is_secret_run(redactor, text, run_length, kind)))
            return word_start;
        bool starts_value = *text == '?' || *text == '#' || is_percent_encoded_delimiter(text) ||
                            (*text == '=' && !starts_with_short_number(text + 1)) ||
                            (*text == ':' && at_sign && text < at_sign);
        if (is_in_path && starts_value && i + 1 < length && !(*text == '#' && i == 0))
            return i + 1;
        i += MAX(run_length, 1);
        /* These join the runs of one key, as in a UUID. */
        if (run_length == 0 && !strchr("-_+", *text))
            word_start = i;
    }
    return length;
}

static void append_word(GString *out, const Redactor *redactor, const char *word, size_t length,
                        TextKind kind)
{
    const char *url = g_strstr_len(word, (gssize)length, "://");
    const char *end = url ? url + strlen("://") : word + length;
    bool is_path = kind == TEXT_PATH;
    while (word < end) {
        const char *slash = memchr(word, '/', (size_t)(end - word));
        size_t component_length = (size_t)((slash ?: end) - word);
        size_t kept_length = find_secret(redactor, word, component_length, kind, is_path);
        g_string_append_len(out, word, (gssize)kept_length);
        g_string_append(out, kept_length < component_length ? REDACT_MASK : "");
        g_string_append(out, slash ? "/" : "");
        word += component_length + (slash != nullptr);
        is_path = true;
    }
    g_string_append(out, url ? REDACT_MASK : "");
}

char *redact_text(const Redactor *redactor, const char *text, TextKind kind)
{
    const char *separators = kind == TEXT_PATH ? "" : WHITESPACE;
    GString *out = g_string_new(nullptr);
    while (*text) {
        size_t length = strcspn(text, separators);
        size_t separator_length = strspn(text + length, separators);
        append_word(out, redactor, text, length, kind);
        g_string_append_len(out, text + length, (gssize)separator_length);
        text += length + separator_length;
    }
    return g_string_free(out, FALSE);
}

void redact_json(const Redactor *redactor, json_t *container)
{
    static const char *const exempt_keys[] = {"address", "offset", "build_id", "job", nullptr};
    const char *key;
    json_t *item;
    for (size_t i = 0; i < json_array_size(container); i++)
        redact_json(redactor, json_array_get(container, i));
    json_object_foreach(container, key, item)
        if (!g_strv_contains(exempt_keys, key))
            redact_json(redactor, item);
    const char *text = json_string_value(container);
    if (!text || (g_hash_table_size(redactor->grams) == 0 && !strpbrk(text, "?#%=@:")))
        return;
    g_autofree char *redacted = redact_text(redactor, text, TEXT_CODE);
    json_string_set(container, redacted);
}

/* The functions below return the count of the bytes of `name` that may be kept. */

static size_t check_name_against_titles(const Redactor *redactor, const char *name)
{
    char prefix[TASK_NAME_SIZE] = {};
    void *kept_length;
    for (size_t i = 0; name[i] && i < TASK_NAME_SIZE - 1; i++) {
        prefix[i] = name[i];
        if (g_hash_table_lookup_extended(redactor->titles, prefix, nullptr, &kept_length))
            return GPOINTER_TO_SIZE(kept_length);
    }
    return find_secret(redactor, name, strlen(name), TEXT_CODE, false);
}

static size_t check_option_in_name(const char *option)
{
    if (option[1] != '-')
        return strnlen(option, strlen("-p"));
    size_t length = strcspn(option, " =");
    return text_is_words(option, length, "-_.*") ? length + (option[length] != '\0') : strlen("--");
}

static size_t check_name_form(const char *name)
{
    const char *at_sign = strrchr(name, '@');
    bool is_argument = false;
    size_t word_start = 0;
    size_t i = 0;
    while (name[i]) {
        const char *text = name + i;
        size_t length = run_get_length(text);
        if (length > 0 && (is_argument ? !run_is_word(text, length) : run_is_random(text, length)))
            return word_start;
        if (*text == '-' && (i == 0 || text[-1] == ' ') && text[1] != ' ')
            return i + check_option_in_name(text);
        if (g_str_has_prefix(text, "://"))
            return i + strlen("://");
        if (*text == '=' || *text == '?' || (*text == ':' && at_sign && text < at_sign))
            return i + 1;
        i += MAX(length, 1);
        is_argument = is_argument || *text == ' ';
        if (length == 0 && !strchr("-_+", *text))
            word_start = i;
    }
    return i;
}

bool redact_task_name(const Redactor *redactor, char *name)
{
    size_t kept_length = check_name_form(name);
    if (redactor)
        kept_length = MIN(kept_length, check_name_against_titles(redactor, name));
    if (strspn(name + kept_length, "*") == strlen(name + kept_length))
        return false;
    g_strlcpy(name + kept_length, REDACT_MASK, TASK_NAME_SIZE - kept_length);
    return true;
}

void redact_kernel_addresses(GString *text)
{
    static constexpr size_t ADDRESS_DIGITS = 16;
    size_t out_length = 0;
    for (size_t i = 0; i < text->len;) {
        const char *digits = text->str + i;
        size_t length = MAX(strspn(digits, G_CSET_DIGITS "abcdefABCDEF"), 1);
        bool is_address = length == ADDRESS_DIGITS && g_ascii_strncasecmp(digits, "ff", 2) == 0;
        size_t copied_length = is_address ? strlen(REDACT_MASK) : length;
        memmove(text->str + out_length, is_address ? REDACT_MASK : digits, copied_length);
        out_length += copied_length;
        i += length;
    }
    g_string_truncate(text, out_length);
}
