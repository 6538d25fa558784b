#include "lib/config/config.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

enum {
    MAX_FILE_SIZE = 1 << 20,
    KERNEL_NAME_LENGTH = 15
};

typedef struct {
    const char *spellings;
    double factor;
} Unit;

typedef struct {
    const char *example;
    double minimum, maximum;
    Unit units[7];
} Quantity;

static const Quantity duration = {
    "a duration from 250ms up, such as 500ms, 3s, 2min, 12h or 30d",
    0.25,
    1e10,
    {{"||s|sec|second|seconds|", 1},
     {"|ms|", 1e-3},
     {"|m|min|minute|minutes|", 60},
     {"|h|hour|hours|", 3600},
     {"|d|day|days|", 86400}},
};
static const Quantity size = {
    "a size from 1K up, such as 500M or 2G",
    1024,
    1e18,
    {{"||b|", 1}, {"|k|kb|kib|", 0x1p10}, {"|m|mb|mib|", 0x1p20}, {"|g|gb|gib|", 0x1p30}},
};
static const Quantity count = {"a whole number from 1 up", 1, 1e9, {{"||", 1}}};

static const char *const timeout_keys[TIMEOUT_CLASS_COUNT] = {
    [TIMEOUT_CLASS_DISPLAY_SERVER] = "display-server",
    [TIMEOUT_CLASS_DEADLOCK] = "deadlock",
    [TIMEOUT_CLASS_STALL] = "stall",
    [TIMEOUT_CLASS_LONG_WAIT] = "long-wait",
};

static bool parse_quantity(const Quantity *quantity, const char *text, double *out, GError **error)
{
    char *rest;
    g_autofree char *folded = g_ascii_strdown(text, -1);
    double number = g_ascii_strtod(folded, &rest);
    g_autofree char *unit = g_strdup_printf("|%s|", rest + strspn(rest, " \t"));
    for (const Unit *known = quantity->units; rest != folded && known->spellings; known++) {
        double value = number * known->factor;
        if (strstr(known->spellings, unit) && value >= quantity->minimum &&
            value <= quantity->maximum && (quantity != &count || value == floor(value))) {
            *out = value;
            return true;
        }
    }
    return fail(error, "'%s' is not %s", text, quantity->example);
}

static bool parse_switch(const char *text, bool *out, GError **error)
{
    g_autofree char *folded = g_ascii_strdown(text, -1);
    *out = g_strv_contains((const char *[]){"yes", "true", "on", "1", nullptr}, folded);
    return *out || g_strv_contains((const char *[]){"no", "false", "off", "0", nullptr}, folded) ||
           fail(error, "'%s' is not yes or no", text);
}

typedef bool (*Setter)(void *target, const char *key, const char *value, GError **error);

static bool set_threshold(void *target, const char *key, const char *value, GError **error)
{
    Thresholds *thresholds = target;
    if (g_str_equal(key, "ignore"))
        return parse_switch(value, &thresholds->ignore, error);
    if (g_str_equal(key, "kill"))
        return fail(error, "only a [program NAME] section can ask for that");
    for (int i = 0; i < TIMEOUT_CLASS_COUNT; i++)
        if (g_str_equal(key, timeout_keys[i]))
            return parse_quantity(&duration, value, &thresholds->timeouts[i], error);
    return fail(error, "unknown key; use display-server, deadlock, stall, long-wait or ignore");
}

static bool set_program_option(void *target, const char *key, const char *value, GError **error)
{
    return g_str_equal(key, "kill") ? parse_switch(value, &((Thresholds *)target)->kill, error)
                                    : set_threshold(target, key, value, error);
}

static bool set_incident_option(void *target, const char *key, const char *value, GError **error)
{
    Config *config = target;
    if (!g_str_equal(key, "command"))
        return fail(error, "unknown key; use command");
    g_clear_pointer(&config->command, g_strfreev);
    return !*value || g_shell_parse_argv(value, nullptr, &config->command, error);
}

static bool set_store_limit(void *target, const char *key, const char *value, GError **error)
{
    StoreLimits *limits = target;
    if (g_str_equal(key, "max-bundles"))
        return parse_quantity(&count, value, &limits->max_bundles, error);
    if (g_str_equal(key, "max-size"))
        return parse_quantity(&size, value, &limits->max_bytes, error);
    if (g_str_equal(key, "max-age"))
        return parse_quantity(&duration, value, &limits->max_seconds, error);
    if (g_str_equal(key, "keep-free"))
        return parse_quantity(&size, value, &limits->keep_free, error);
    return fail(error, "unknown key; use max-bundles, max-size, max-age or keep-free");
}

static bool set_metrics_option(void *target, const char *key, const char *value, GError **error)
{
    Config *config = target;
    if (!g_str_equal(key, "textfile-folder"))
        return fail(error, "unknown key; use textfile-folder");
    if (!g_path_is_absolute(value))
        return fail(error, "'%s' is not an absolute path", value);
    g_free(config->textfile_directory);
    config->textfile_directory = g_strdup(value);
    return true;
}

static bool read_section(GKeyFile *file, const char *section, Setter set, void *target,
                         GError **error)
{
    g_auto(GStrv) keys = g_key_file_get_keys(file, section, nullptr, nullptr);
    for (char **key = keys; *key; key++) {
        g_autofree char *value = g_key_file_get_value(file, section, *key, nullptr);
        g_autofree char *name = g_strdelimit(g_ascii_strdown(*key, -1), "_", '-');
        if (!set(target, name, g_strstrip(value), error)) {
            g_prefix_error(error, "[%s] %s: ", section, *key);
            return false;
        }
    }
    return true;
}

typedef struct {
    char *title;
    GPtrArray *patterns;
} ProgramSection;

static void free_program_section(void *item)
{
    ProgramSection *section = item;
    g_free(section->title);
    g_ptr_array_unref(section->patterns);
    g_free(section);
}

static bool is_only_wildcards(const char *pattern)
{
    return pattern[strspn(pattern, "*?")] == '\0';
}

/* Adds the pattern that matches `name` as the kernel keeps it. */
static bool add_pattern(GPtrArray *patterns, const char *name, GError **error)
{
    const char *basename = text_basename(name);
    if (!*name)
        return fail(error, "a name is empty");
    if (basename != name && is_only_wildcards(basename))
        return fail(error, "'%s' selects a directory, but only process names are matched", name);
    bool is_truncated = strcspn(basename, "*") >= KERNEL_NAME_LENGTH;
    size_t minimum_length = 0;
    for (const char *at = basename; *at; at++)
        minimum_length += *at != '*';
    if (!is_truncated && minimum_length > KERNEL_NAME_LENGTH)
        return fail(error, "'%s' cannot match: the kernel keeps %d bytes of a process name", name,
                    KERNEL_NAME_LENGTH);
    g_ptr_array_add(patterns,
                    is_truncated ? g_strndup(basename, KERNEL_NAME_LENGTH) : g_strdup(basename));
    return true;
}

/* Takes a name off the start of `*list`, up to a comma or the end. */
static char *parse_name(const char **list, GError **error)
{
    static const char *const quotes[][2] = {
        {"\"", "\""}, {"'", "'"}, {"`", "`"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};
    const char *start = *list + strspn(*list, " \t");
    for (size_t i = 0; i < G_N_ELEMENTS(quotes); i++) {
        if (!g_str_has_prefix(start, quotes[i][0]))
            continue;
        start += strlen(quotes[i][0]);
        const char *end = strstr(start, quotes[i][1]);
        if (end) {
            *list = end + strlen(quotes[i][1]);
            *list += strspn(*list, " \t");
        }
        if (end && (!**list || **list == ','))
            return g_strndup(start, (size_t)(end - start));
        fail(error, end ? "separate names with commas" : "a quote is not closed");
        return nullptr;
    }
    *list = strchrnul(start, ',');
    g_autofree char *name = g_strchomp(g_strndup(start, (size_t)(*list - start)));
    /* The syntax of regular expressions, of the shell, and of other lists. */
    if (!g_regex_match_simple("^[\\^!=:<]|[|{}\\\\]|; | [\"']|\\$$", name, G_REGEX_RAW, 0))
        return g_steal_pointer(&name);
    fail(error,
         "'%s' is not a name; separate names with commas, use * and ? as wildcards, or quote it",
         name);
    return nullptr;
}

static bool parse_names(GPtrArray *patterns, const char *list, GError **error)
{
    do {
        g_autofree char *name = parse_name(&list, error);
        if (!name || !add_pattern(patterns, name, error))
            return false;
    } while (*list++ == ',');
    return true;
}

/* Only validates the keys; config_thresholds applies them. */
static bool read_program_section(Config *config, const char *title, const char *names,
                                 GError **error)
{
    ProgramSection *section = g_new(ProgramSection, 1);
    *section = (ProgramSection){g_strdup(title), g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_add(config->programs, section);
    if (!parse_names(section->patterns, names, error)) {
        g_prefix_error(error, "[%s]: ", title);
        return false;
    }
    Thresholds thresholds = {};
    if (!read_section(config->file, title, set_program_option, &thresholds, error))
        return false;
    FOR_EACH(char, pattern, section->patterns)
        if (thresholds.kill && is_only_wildcards(pattern))
            return fail(error, "[%s] kill: '%s' names no program", title, pattern);
    return true;
}

static bool read_any_section(Config *config, const char *section, GError **error)
{
    g_autofree char *title = g_strstrip(g_strdup(section));
    if (g_ascii_strncasecmp(title, "program ", strlen("program ")) == 0)
        return read_program_section(config, section, title + strlen("program "), error);
    const struct {
        const char *title;
        Setter set;
        void *target;
    } known[] = {
        {"thresholds", set_threshold, &config->thresholds},
        {"store", set_store_limit, &config->store},
        {"metrics", set_metrics_option, config},
        {"incident", set_incident_option, config},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (g_ascii_strcasecmp(title, known[i].title) == 0)
            return read_section(config->file, section, known[i].set, known[i].target, error);
    return fail(error,
                "unknown section [%s]; use [thresholds], [store], [incident], [metrics] or "
                "[program NAME]",
                title);
}

static bool read_config(Config *config, const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno(error, "cannot read it");
    if (status.st_size > MAX_FILE_SIZE || S_ISBLK(status.st_mode) ||
        (S_ISCHR(status.st_mode) && !g_str_equal(path, "/dev/null")))
        return fail(error, "not a config file of at most 1 MiB");
    g_autofree char *text = nullptr;
    gsize length;
    if (!g_file_get_contents(path, &text, &length, error))
        return false;
    if (memchr(text, '\0', length))
        return fail(error, "not UTF-8 text (is it UTF-16?); save it as UTF-8");

    /* Settings that were pasted from a web page can hold no-break spaces. */
    g_autoptr(GString) plain = g_string_new(text);
    g_string_replace(plain, "\u00a0", " ", 0);
    /* GKeyFile knows neither a byte order mark nor ';' and end-of-line comments. */
    g_autoptr(GRegex) noise =
        g_regex_new("\\A\\xef\\xbb\\xbf(?:[#;].*)?|(?:^|[ \\t])[#;].*|\\r",
                    G_REGEX_RAW | G_REGEX_MULTILINE | G_REGEX_NEWLINE_ANYCRLF, 0, nullptr);
    g_autofree char *clean = g_regex_replace_literal(noise, plain->str, -1, 0, "\n", 0, nullptr);
    if (!g_key_file_load_from_data(config->file, clean, strlen(clean), G_KEY_FILE_KEEP_TRANSLATIONS,
                                   error))
        return false;
    g_auto(GStrv) sections = g_key_file_get_groups(config->file, nullptr);
    for (char **section = sections; *section; section++)
        if (!read_any_section(config, *section, error))
            return false;
    return true;
}

const char *config_default_path(void)
{
    return access(DEFAULT_CONFIG, F_OK) == 0 ? DEFAULT_CONFIG : nullptr;
}

Config *config_load(const char *path, GError **error)
{
    g_autoptr(Config) config = g_new(Config, 1);
    *config = (Config){
        .thresholds.timeouts = {[TIMEOUT_CLASS_DISPLAY_SERVER] = 1.5,
                                [TIMEOUT_CLASS_DEADLOCK] = 1,
                                [TIMEOUT_CLASS_STALL] = 3,
                                [TIMEOUT_CLASS_LONG_WAIT] = 55},
        .file = g_key_file_new(),
        .programs = g_ptr_array_new_with_free_func(free_program_section),
        .threshold_cache = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                 (GDestroyNotify)g_bytes_unref, g_free),
        .store = {.max_bundles = 1000,
                  .max_bytes = 0x1p30,
                  .max_seconds = 30 * 86400,
                  .keep_free = 0x1p30},
    };
    if (path && !read_config(config, path, error)) {
        g_prefix_error(error, "%s: ", path);
        return nullptr;
    }
    return g_steal_pointer(&config);
}

bool config_parse_duration(const char *text, double *seconds, GError **error)
{
    return parse_quantity(&duration, text, seconds, error);
}

static void add_matching_sections(GPtrArray *matches, const Config *config, const char *name,
                                  bool with_wildcards)
{
    FOR_EACH(ProgramSection, section, config->programs)
        FOR_EACH(char, pattern, section->patterns)
            if ((strpbrk(pattern, "*?") != nullptr) == with_wildcards &&
                fnmatch(pattern, name, FNM_CASEFOLD | FNM_NOESCAPE) == 0) {
                g_ptr_array_add(matches, section);
                break;
            }
}

const Thresholds *config_thresholds(const Config *config, const char *name)
{
    g_autoptr(GPtrArray) matches = g_ptr_array_new();
    /* Later sections override earlier ones, and exact names override wildcards. */
    add_matching_sections(matches, config, name, true);
    add_matching_sections(matches, config, name, false);
    if (matches->len == 0)
        return &config->thresholds;
    g_autoptr(GBytes) key = g_bytes_new(matches->pdata, matches->len * sizeof(void *));
    Thresholds *thresholds = g_hash_table_lookup(config->threshold_cache, key);
    if (thresholds)
        return thresholds;
    thresholds = g_memdup2(&config->thresholds, sizeof(*thresholds));
    FOR_EACH(ProgramSection, section, matches)
        (void)read_section(config->file, section->title, set_program_option, thresholds, nullptr);
    g_hash_table_insert(config->threshold_cache, g_steal_pointer(&key), thresholds);
    return thresholds;
}

void config_free(Config *config)
{
    if (!config)
        return;
    g_key_file_unref(config->file);
    g_ptr_array_unref(config->programs);
    g_hash_table_unref(config->threshold_cache);
    g_strfreev(config->command);
    g_free(config->textfile_directory);
    g_free(config);
}
