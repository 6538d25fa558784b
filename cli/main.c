/* hangwatch: the command line. */
#include <locale.h>
#include <stdio.h>

#include "cli/common/terminal.h"
#include "cli/verbs.h"
#include "lib/base/error.h"
#include "lib/config/config.h"
#include "lib/procfs/job-info.h"

typedef struct {
    const char *name;
    const char *operand; /* In brackets if it is optional; "" for none. */
    const char *purpose;
    bool (*run)(const Arguments *arguments, GError **error);
    const char *examples;
} Verb;

static const Verb verbs[] = {
    {"status", "[TARGET]", "List GPU clients, or one process's threads", verb_status,
     "  hangwatch status --watch\n  hangwatch status Xorg\n"},
    {"dump", "TARGET", "Say why a process is stuck, and save a bundle", verb_dump,
     "  hangwatch dump blender\n  hangwatch dump 4120 --core --output hang.tar.zst\n  hangwatch "
     "dump --tree mpirun --output hang\n"},
    {"stack", "TARGET", "Print every thread's stack", verb_stack, "  hangwatch stack 4120\n"},
    {"list", "", "List the saved bundles", verb_list, "  hangwatch list --json\n"},
    {"show", "[BUNDLE|TARGET]", "Print a bundle, by default the newest", verb_show,
     "  hangwatch show\n  hangwatch show Xorg --html hang.html\n  hangwatch show hang.tar.zst "
     "--symbolize --markdown\n"},
    {"merge", "BUNDLE|FOLDER...", "Find the rank that the rest of a job waits for", verb_merge,
     "  hangwatch merge hang\n  hangwatch merge node*/ --job 4120 --html job.html\n"},
    {"replay", "FILE", "Diagnose a saved snapshot again", verb_replay,
     "  hangwatch dump 4120 --snapshot hang.snapshot\n  hangwatch replay hang.snapshot\n"},
    {"run", "-- COMMAND...", "Run a command with the agent, and report if it hangs", verb_run,
     "  hangwatch run --kill -- ./render scene.json\n  hangwatch run --kill --timeout 2h -- python "
     "train.py\n"},
    {"doctor", "", "Check the GPU software stack and hangwatch's set-up", verb_doctor,
     "  hangwatch doctor\n"},
    {"watch", "TARGET", "Have the daemon watch any process", verb_watch,
     "  hangwatch watch 4120\n"},
};

static void print_usage(FILE *stream)
{
    (void)fputs("Usage: hangwatch COMMAND [--json]\n\nFinds out why a program has frozen, without "
                "stopping it.\n\n",
                stream);
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        (void)fprintf(stream, "  %-6s %-16s  %s\n", verbs[i].name, verbs[i].operand,
                      verbs[i].purpose);
    (void)fputs("\nTARGET is a pid or a process name. 'hangwatch COMMAND --help' says more.\n\n"
                "Examples:\n  hangwatch dump blender    why is it frozen?\n  hangwatch show        "
                "    the newest report\n",
                stream);
}

static void add_options(GOptionContext *context, const Verb *verb, Arguments *arguments)
{
    const struct {
        const char *verb; /* NULL for all. */
        GOptionEntry entry;
    } options[] = {
        {nullptr, {"json", 0, 0, G_OPTION_ARG_NONE, &arguments->json, "Print JSON", nullptr}},
        {"dump",
         {"output", 'o', 0, G_OPTION_ARG_FILENAME, &arguments->output,
          "Write to FILE; to a folder with --job or --tree", "FILE"}},
        {"dump",
         {"job", 'j', 0, G_OPTION_ARG_STRING, &arguments->job,
          "Dump a Slurm job's processes on this node", "ID[.STEP]"}},
        {"dump",
         {"tree", 't', 0, G_OPTION_ARG_NONE, &arguments->tree, "Dump TARGET's descendants too",
          nullptr}},
        {"dump",
         {"core", 0, 0, G_OPTION_ARG_NONE, &arguments->core,
          "Add a core file, with all secrets in its memory", nullptr}},
        {"dump",
         {"snapshot", 0, 0, G_OPTION_ARG_FILENAME, &arguments->snapshot,
          "Also save the input to diagnosis, for replay", "FILE"}},
        {"show",
         {"html", 0, 0, G_OPTION_ARG_FILENAME, &arguments->html, "Write it as a web page", "FILE"}},
        {"show",
         {"markdown", 'm', 0, G_OPTION_ARG_NONE, &arguments->markdown,
          "Print a summary for a bug report", nullptr}},
        {"show",
         {"symbolize", 's', 0, G_OPTION_ARG_NONE, &arguments->symbolize,
          "Fill in names from debug packages and debuginfod", nullptr}},
        {"merge",
         {"html", 0, 0, G_OPTION_ARG_FILENAME, &arguments->html, "Write it as a web page", "FILE"}},
        {"merge",
         {"job", 'j', 0, G_OPTION_ARG_STRING, &arguments->job,
          "Merge this Slurm job, not the newest", "ID[.STEP]"}},
        {"status",
         {"watch", 'w', 0, G_OPTION_ARG_NONE, &arguments->watch, "Print it again each second",
          nullptr}},
        {"run",
         {"kill", 'k', 0, G_OPTION_ARG_NONE, &arguments->kill,
          "End a command that is wholly hung, and exit 124", nullptr}},
        {"run",
         {"timeout", 't', 0, G_OPTION_ARG_STRING, &arguments->timeout,
          "After DURATION, dump it, end it and exit 124", "DURATION"}},
        {"run",
         {"config", 'c', 0, G_OPTION_ARG_FILENAME, &arguments->config, "Read thresholds from FILE",
          "FILE"}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if (!options[i].verb || g_str_equal(options[i].verb, verb->name))
            g_option_context_add_main_entries(
                context, (GOptionEntry[]){options[i].entry, G_OPTION_ENTRY_NULL}, nullptr);
}

static bool parse_arguments(const Verb *verb, int argc, char **argv, Arguments *arguments,
                            GError **error)
{
    g_autofree char *name = g_strconcat("hangwatch ", verb->name, nullptr);
    g_set_prgname(name);
    g_autoptr(GOptionContext) context = g_option_context_new(verb->operand);
    g_option_context_set_summary(context, verb->purpose);
    g_autofree char *examples = g_strconcat("Examples:\n", verb->examples, nullptr);
    g_option_context_set_description(context, examples);
    /* The options after a command's name are its own. */
    g_option_context_set_strict_posix(context, verb->run == verb_run);
    add_options(context, verb, arguments);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return false;
    argv[argc] = nullptr;

    /* GLib leaves "--" in when what follows looks like an option. */
    int first = argc > 1 && g_str_equal(argv[1], "--") ? 2 : 1;
    arguments->command = argv + first;
    if (arguments->timeout &&
        !config_parse_duration(arguments->timeout, &arguments->timeout_seconds, error)) {
        g_prefix_error(error, "--timeout: ");
        return false;
    }
    if (verb->run == verb_run)
        return argc > first || fail(error, "run needs a command");
    if (arguments->job && !job_info_is_slurm_id(arguments->job))
        return fail(error,
                    "--job needs a number such as 4120 or 4120.0, as 'squeue -o %%A' prints");
    if (arguments->core && (arguments->job || arguments->tree))
        return fail(error, "--core takes one process");
    if (arguments->snapshot && (arguments->job || arguments->tree))
        return fail(error, "--snapshot takes one process");
    if (arguments->json && arguments->markdown)
        return fail(error, "give --json or --markdown, not both");
    if (verb->run == verb_merge)
        return argc > first || fail(error, "merge needs bundles, or folders of them");
    if (arguments->job)
        return (argc == first && !arguments->tree) ||
               fail(error, "--job takes neither a TARGET nor --tree");
    int most = *verb->operand ? 1 : 0;
    if (argc - first > most)
        return fail(error, "unexpected argument '%s'", argv[first + most]);
    arguments->target = argv[first];
    return arguments->target || most == 0 || *verb->operand == '[' ||
           fail(error, "%s needs %s", verb->name,
                verb->run == verb_replay ? "a snapshot file" : "a pid or a process name");
}

static int run_verb(const Verb *verb, int argc, char **argv)
{
    Arguments arguments = {};
    g_autoptr(GError) error = nullptr;
    int status = 0;
    progress_start();
    if (!parse_arguments(verb, argc, argv, &arguments, &error)) {
        complain("%s; see 'hangwatch %s --help'", error->message, verb->name);
        status = EXIT_MISUSE;
    } else if (!verb->run(&arguments, &error)) {
        progress_clear();
        complain("%s", error->message);
        status = 1;
    }
    g_free(arguments.html);
    g_free(arguments.job);
    g_free(arguments.output);
    g_free(arguments.snapshot);
    g_free(arguments.config);
    g_free(arguments.timeout);
    return status;
}

int main(int argc, char **argv)
{
    (void)setlocale(LC_CTYPE, "");
    /* "hangwatch --json list" is as natural as "hangwatch list --json". */
    if (argc > 2 && g_str_equal(argv[1], "--json")) {
        char *option = argv[1];
        argv[1] = argv[2];
        argv[2] = option;
    }
    const char *word = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        if (g_str_equal(word, verbs[i].name))
            return run_verb(&verbs[i], argc - 1, argv + 1);
    if (g_str_equal(word, "--version"))
        return puts("hangwatch " HANGWATCH_VERSION) < 0;
    bool wants_help = g_strv_contains((const char *[]){"--help", "-h", "help", nullptr}, word);
    if (wants_help || argc == 1)
        print_usage(wants_help ? stdout : stderr);
    else
        complain("unknown command '%s'; see 'hangwatch --help'", word);
    return wants_help ? 0 : EXIT_MISUSE;
}
