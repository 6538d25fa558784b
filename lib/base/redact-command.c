#include "lib/base/redact-command.h"

#include <limits.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/base/words.h"

static constexpr size_t MAX_NAME_LENGTH = 64;
static constexpr size_t MAX_KEYWORD_LENGTH = 20;

/* Each list has a space on both sides of every entry. */
static const char KEYWORDS[] =
    " true false yes no on off none null auto default all max min debug info warn warning error"
    " trace verbose version cpu gpu cuda rocm xpu opencl vulkan opengl optix hip cycles nccl gloo"
    " mpi ucx c10d static fp bf int float bfloat half tcp udp unix localhost 127.0.0.1 0.0.0.0 eth"
    " ib lo vt x wayland glx run serve server start launch train eval test exec worker master main"
    " process core socket numa png jpeg && || | ; ";
/* Without this list, "-nolisten" could be "-n" with the value "olisten". */
static const char SINGLE_DASH_OPTIONS[] =
    " auth background config configdir core depth displayfd extension fbdir keeptty layout listen"
    " listenfd logfile logverbose modulepath nolisten noreset novtswitch retro rootless screen seat"
    " sharevts terminate verbose classpath server client host hosts hostfile machinefile npernode"
    " genv bind-to map-by display geometry platform fullscreen windowed vulkan opengl batchmode"
    " nographics noaudio hwaccel loglevel threads preset enable-kvm device drive machine help"
    " version debug input output ";
static const char SCRIPT_SUFFIXES[] = " py pyc pyz sh js mjs cjs ts jar rb pl lua jl r ";

typedef enum {
    RUNTIME_OTHER,
    RUNTIME_PYTHON,
    RUNTIME_JAVA,
    RUNTIME_SHELL,
} Runtime;

typedef struct {
    Redactor *redactor;
    const PathLookup *lookup;
    GString *out;
    Runtime runtime; /* The interpreter whose own options are being read. */
} Parser;

static bool list_contains(const char *list, const char *text, size_t length)
{
    if (length == 0 || length > MAX_KEYWORD_LENGTH || memchr(text, ' ', length))
        return false;
    char entry[MAX_KEYWORD_LENGTH + sizeof("  ")];
    g_snprintf(entry, sizeof(entry), " %.*s ", (int)length, text);
    return strcasestr(list, entry) != nullptr;
}

/* Also with an index or a size, as in "cuda:0", "bf16" and "localhost:29500". */
static bool is_keyword(const char *list, const char *text)
{
    size_t stem_length = strcspn(text, G_CSET_DIGITS ":");
    return list_contains(list, text, strlen(text)) ||
           (list_contains(list, text, stem_length) && text_is_short_number(text + stem_length));
}

static Runtime find_runtime(const char *program)
{
    const char *name = text_basename(program);
    if (is_keyword(" python pypy torchrun ", name))
        return RUNTIME_PYTHON;
    if (g_str_equal(name, "java"))
        return RUNTIME_JAVA;
    return is_keyword(" sh bash dash zsh ", name) ? RUNTIME_SHELL : RUNTIME_OTHER;
}

static bool has_path(const Parser *parser, const char *path)
{
    return parser->lookup && strnlen(path, PATH_MAX) < PATH_MAX &&
           parser->lookup->has_path(parser->lookup->data, path);
}

/* A script is kept even if the process has since left its directory. */
static bool is_script(const char *text)
{
    const char *dot = strrchr(text, '.');
    return dot && list_contains(SCRIPT_SUFFIXES, dot + 1, strlen(dot + 1)) &&
           text_is_identifier(text, strlen(text), "._-/");
}

/* As the second program in "mpirun python". */
static bool is_installed_program(const Parser *parser, const char *text)
{
    if (!text_is_identifier(text, strlen(text), "._-+"))
        return false;
    g_autofree char *path = g_strconcat("/usr/bin/", text, nullptr);
    return find_runtime(text) != RUNTIME_OTHER || has_path(parser, path);
}

static bool is_harmless(const Parser *parser, const char *text)
{
    return !*text || text_is_short_number(text) || is_keyword(KEYWORDS, text) || is_script(text) ||
           has_path(parser, text);
}

static void drop_value(Parser *parser, const char *value)
{
    redactor_add_value(parser->redactor, value);
    g_string_append(parser->out, REDACT_MASK);
}

/* Appends the first `length` bytes of `text`, and returns the rest. */
static const char *keep_prefix(Parser *parser, const char *text, size_t length)
{
    g_string_append_len(parser->out, text, (gssize)length);
    return text + length;
}

/* The length of a URL's scheme or of a path's existing directory, with the delimiter; else 0. */
static size_t measure_harmless_prefix(const Parser *parser, const char *value)
{
    size_t scheme_length = strspn(value, G_CSET_a_2_z G_CSET_DIGITS "+");
    if (g_str_has_prefix(value + scheme_length, "://"))
        return text_is_words(value, scheme_length, "+") ? scheme_length + strlen("://") : 0;
    size_t directory_length = (size_t)(text_basename(value) - value);
    g_autofree char *directory = g_strndup(value, directory_length);
    return directory_length > 1 && has_path(parser, directory) ? directory_length : 0;
}

static void append_value(Parser *parser, const char *value)
{
    if (is_harmless(parser, value))
        g_string_append(parser->out, value);
    else
        drop_value(parser, keep_prefix(parser, value, measure_harmless_prefix(parser, value)));
}

/* The length of "name=", or 0. A trailing "=" is base64's padding. */
static size_t measure_assignment(const char *text)
{
    size_t length = strcspn(text, "=");
    bool has_value = text[length] && text[length + 1] && text[length + 1] != '=';
    return has_value && length <= MAX_NAME_LENGTH && text_is_words(text, length, "._-+")
               ? length + 1
               : 0;
}

static void append_operand(Parser *parser, const char *text)
{
    append_value(parser, keep_prefix(parser, text, measure_assignment(text)));
}

static void append_long_option(Parser *parser, const char *option)
{
    size_t length = strcspn(option, "=");
    if (length <= MAX_NAME_LENGTH && text_is_identifier(option, length, "._-"))
        append_operand(parser, keep_prefix(parser, option, length + (option[length] == '=')));
    else
        drop_value(parser, keep_prefix(parser, option, strlen("--")));
}

static size_t measure_short_option(const Parser *parser, const char *option)
{
    const char *name = option + 1;
    size_t length = strlen(name);
    bool is_java = parser->runtime == RUNTIME_JAVA;
    if ((length <= strlen("jar") && text_is_words(name, length, ":")) ||
        list_contains(SINGLE_DASH_OPTIONS, name, length))
        return 1 + length;
    if (is_java && g_str_has_prefix(name, "XX:"))
        return strcspn(option, "=") + (strchr(option, '=') != nullptr);
    if (is_java && list_contains(" Xmx Xms Xmn Xss ", name, MIN(length, strlen("Xmx"))))
        return strlen("-Xmx");
    return 1 + (measure_assignment(name) ?: (size_t)g_ascii_isalpha(*name));
}

static void append_argument(Parser *parser, const char *argument)
{
    if (g_str_has_prefix(argument, "--"))
        append_long_option(parser, argument);
    else if (*argument == '-' && !text_is_short_number(argument))
        append_value(parser, keep_prefix(parser, argument, measure_short_option(parser, argument)));
    else if (is_installed_program(parser, argument))
        g_string_append(parser->out, argument);
    else
        append_operand(parser, argument);
}

/* Splits at white space outside quotes, which stay in the word. */
static GStrv split_words(const char *text)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    while (*text) {
        size_t length = 0;
        for (char quote = 0; text[length] && (quote || !g_ascii_isspace(text[length])); length++)
            if (quote ? text[length] == quote : strchr("'\"", text[length]) != nullptr)
                quote = quote ? '\0' : text[length];
        g_autofree char *word = g_strndup(text, length);
        if (length > 0)
            g_strv_builder_add(words, word);
        text += MAX(length, 1);
    }
    return g_strv_builder_end(words);
}

static bool is_module(Runtime runtime, const char *previous, const char *argument)
{
    if (!text_is_identifier(argument, strlen(argument), "._"))
        return false;
    const char *dot = strrchr(argument, '.');
    return runtime == RUNTIME_PYTHON
               ? g_str_equal(previous, "-m")
               : runtime == RUNTIME_JAVA && g_ascii_isupper(dot ? dot[1] : *argument);
}

/* What follows a script or inline code is not the interpreter's. */
static bool ends_runtime_options(Runtime runtime, const char *previous, const char *argument)
{
    if (*argument == '-')
        return false;
    if (*previous != '-' || strchr(previous, '='))
        return true;
    if (runtime == RUNTIME_JAVA)
        return g_str_equal(previous, "-jar");
    bool takes_value = g_str_has_prefix(previous, "--") || g_str_equal(previous, "-W") ||
                       g_str_equal(previous, "-X");
    return !takes_value || is_script(argument);
}

static void append_words(Parser *parser, char *const *words);

/* `previous` is the argument before it. */
static void append_in_context(Parser *parser, const char *previous, const char *argument)
{
    Runtime runtime = parser->runtime;
    if (is_module(runtime, previous, argument)) {
        g_string_append(parser->out, argument);
        parser->runtime = RUNTIME_OTHER;
    } else if (runtime == RUNTIME_SHELL && *previous == '-' && g_str_has_suffix(previous, "c") &&
               argument[strcspn(argument, " \t\n")]) {
        /* A nested shell's command is one quoted word, which bounds the recursion. */
        g_auto(GStrv) words = split_words(argument);
        parser->runtime = RUNTIME_OTHER;
        if (g_strv_length(words) > 1)
            append_words(parser, words);
        else
            drop_value(parser, argument);
    } else {
        append_argument(parser, argument);
        if (runtime == RUNTIME_OTHER || ends_runtime_options(runtime, previous, argument))
            parser->runtime = find_runtime(argument);
    }
}

static void append_words(Parser *parser, char *const *words)
{
    for (size_t i = 0; words[i]; i++) {
        g_string_append(parser->out, i > 0 ? " " : "");
        append_in_context(parser, i > 0 ? words[i - 1] : "", words[i]);
    }
}

/* The length of the name at the start of a title, as in "nginx:", "ray::Worker" or "C:\game.exe".
 */
static size_t measure_program_name(const char *word)
{
    size_t length = strspn(word, "[(@");
    while (g_ascii_isalnum(word[length]) || (guchar)word[length] >= 0x80 ||
           (word[length] && strchr("._-+/\\", word[length])) ||
           g_str_has_prefix(word + length, "::") || g_str_has_prefix(word + length, ":\\"))
        length += word[length] == ':' ? 2 : 1;
    for (size_t i = 0; i < length; i += MAX(run_get_length(word + i), 1))
        if (run_is_random(word + i, run_get_length(word + i)))
            return 0;
    return length;
}

static bool is_program(const Parser *parser, const char *text, const char *executable)
{
    return (executable &&
            (g_str_equal(text, executable) || g_str_equal(text, text_basename(executable)))) ||
           has_path(parser, text);
}

static void append_program(Parser *parser, const char *word, const char *executable)
{
    parser->runtime = find_runtime(word);
    size_t length =
        is_program(parser, word, executable) ? strlen(word) : measure_program_name(word);
    /* A login shell is named "-bash". */
    if (*word == '-' && find_runtime(word + 1) != RUNTIME_SHELL) {
        append_argument(parser, word);
    } else if (length == 0 && executable &&
               g_str_equal(text_basename(word), text_basename(executable))) {
        g_string_append(parser->out, text_basename(word));
    } else if (length == 0 || g_str_has_prefix(word + length, "://")) {
        append_value(parser, word);
    } else {
        const char *rest = keep_prefix(parser, word, length);
        append_value(parser, keep_prefix(parser, rest, *rest != '\0'));
    }
}

/* setproctitle puts the whole title in the first argument. */
static void append_title(Parser *parser, const char *title, const char *executable)
{
    g_auto(GStrv) words = split_words(title);
    if (!*words)
        return;
    if (is_program(parser, title, executable)) {
        append_program(parser, title, executable);
        return;
    }
    append_program(parser, words[0], executable);
    g_string_append(parser->out, words[1] ? " " : "");
    append_words(parser, words + 1);
}

/* A task's name may be a prefix of the title, with or without the program's directory. */
static void add_title(Redactor *redactor, char *const *command, GStrv redacted_command)
{
    g_autofree char *title = g_strjoinv(" ", (GStrv)command);
    g_autofree char *redacted_title = g_strjoinv(" ", redacted_command);
    redactor_add_title(redactor, title, redacted_title);
    const char *slash = memrchr(title, '/', strcspn(title, " "));
    size_t directory_length = slash ? (size_t)(slash + 1 - title) : 0;
    if (slash && strncmp(title, redacted_title, directory_length) == 0)
        redactor_add_title(redactor, title + directory_length, redacted_title + directory_length);
}

GStrv redact_command(Redactor *redactor, char *const *command, const char *executable,
                     const PathLookup *lookup)
{
    g_autoptr(GString) out = g_string_new(nullptr);
    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();
    Parser parser = {redactor, lookup, out, RUNTIME_OTHER};
    size_t count = command ? g_strv_length((GStrv)command) : 0;
    /* A title is padded with NUL bytes. */
    size_t end = count;
    while (end > 1 && !*command[end - 1])
        end--;
    count = end == 1 ? end : count;
    for (size_t i = 0; i < count; i++) {
        g_string_truncate(out, 0);
        if (i == 0)
            append_title(&parser, command[0], executable);
        else
            append_in_context(&parser, command[i - 1], command[i]);
        g_strv_builder_add(arguments, out->str);
    }
    GStrv redacted_command = g_strv_builder_end(arguments);
    if (count > 0)
        add_title(redactor, command, redacted_command);
    return redacted_command;
}

/* The values of these variables are a driver's own flags and the names of devices. */
static bool is_enumerated_setting(const char *name, size_t name_length, const char *value)
{
    static const char suffixes[] = " DEBUG SUBSYS PERFTEST DRIVER ICD OVERRIDE VERSION DEVICES"
                                   " DISPLAY TYPE PRIME SELECT MODE IFNAME HCA ALGO PROTO LEVEL NET"
                                   " PLUGIN PROVIDER HUD ";
    const char *underscore = memrchr(name, '_', name_length);
    const char *suffix = underscore ? underscore + 1 : name;
    if (g_regex_match_simple("^((GPU|MIG)-[0-9a-f-]{8,36},?){1,64}$", value, G_REGEX_RAW, 0))
        return true;
    return list_contains(suffixes, suffix, (size_t)(name + name_length - suffix)) &&
           text_is_identifier(value, strlen(value), ",.:_-+^=!");
}

static void append_setting(Parser *parser, const char *setting, size_t name_length)
{
    const char *value = keep_prefix(parser, setting, name_length + 1);
    if (is_enumerated_setting(setting, name_length, value)) {
        g_string_append(parser->out, value);
        return;
    }
    if (!strchr("/.:", *value) || strstr(value, "://")) {
        append_value(parser, value);
        return;
    }
    g_auto(GStrv) paths = g_strsplit(value, ":", -1);
    for (size_t i = 0; paths[i]; i++) {
        g_string_append(parser->out, i > 0 ? ":" : "");
        append_value(parser, paths[i]);
    }
}

GStrv redact_environment(Redactor *redactor, char *const *environment, const PathLookup *lookup)
{
    static const char *const allowed[] = {"AMD_DEBUG=",
                                          "AMD_VULKAN_ICD=",
                                          "CUDA_LAUNCH_BLOCKING=",
                                          "CUDA_VISIBLE_DEVICES=",
                                          "DISPLAY=",
                                          "DRI_PRIME=",
                                          "GALLIUM_",
                                          "HIP_VISIBLE_DEVICES=",
                                          "HSA_",
                                          "INTEL_DEBUG=",
                                          "LD_LIBRARY_PATH=",
                                          "LIBGL_",
                                          "MESA_",
                                          "NCCL_",
                                          "OCL_ICD_",
                                          "OMP_NUM_THREADS=",
                                          "POCL_",
                                          "RADV_",
                                          "ROCR_VISIBLE_DEVICES=",
                                          "VK_DRIVER_FILES=",
                                          "VK_ICD_FILENAMES=",
                                          "WAYLAND_DISPLAY=",
                                          "XDG_SESSION_TYPE=",
                                          "__GL_",
                                          "__NV_PRIME_",
                                          nullptr};
    g_autoptr(GString) out = g_string_new(nullptr);
    g_autoptr(GStrvBuilder) settings = g_strv_builder_new();
    Parser parser = {redactor, lookup, out, RUNTIME_OTHER};
    for (; environment && *environment; environment++) {
        const char *setting = *environment;
        size_t name_length = strcspn(setting, "=");
        if (!setting[name_length] || !text_starts_with_any(setting, allowed) ||
            !text_is_identifier(setting, name_length, "_"))
            continue;
        g_string_truncate(out, 0);
        append_setting(&parser, setting, name_length);
        g_strv_builder_add(settings, out->str);
    }
    return g_strv_builder_end(settings);
}

char *redact_log(const Redactor *redactor, const char *log)
{
    static const char label[] = "command line: ";
    g_autoptr(Redactor) quoted_values = redactor_new();
    g_autoptr(GString) out = g_string_new(nullptr);
    Parser parser = {quoted_values, nullptr, out, RUNTIME_OTHER};
    while (*log) {
        g_autofree char *line = g_strndup(log, strcspn(log, "\n"));
        const char *found = strcasestr(line, label);
        size_t kept_length = found ? (size_t)(found - line) + strlen(label) : strlen(line);
        g_auto(GStrv) words = split_words(keep_prefix(&parser, line, kept_length));
        append_words(&parser, words);
        log += strlen(line);
        log = keep_prefix(&parser, log, *log == '\n');
    }
    return redact_text(redactor, out->str, TEXT_LOG);
}
