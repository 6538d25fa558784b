#include "lib/procfs/job-info.h"

#include <string.h>
#include <sys/utsname.h>

/* From Slurm 26.05 this id names a job's cgroup, unless CgroupJobIdPaths is set. */
#define SLUID_PATTERN "s[0-9A-Z]{13}"

enum {
    MAX_NAME_LENGTH = 255,
    MAX_WORLD_SIZE = 1 << 24,
};

typedef struct {
    const char *name;
    const char *rank, *world_size, *run;
    const char *proof; /* Without this variable, the others are not this launcher's. */
} Launcher;

/* Innermost first: torchrun and mpirun are often started by srun, and pass its variables on. */
static const Launcher launchers[] = {
    {"torchrun", "RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RUN_ID"},
    {"open-mpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE", nullptr},
    {"pmi", "PMI_RANK", "PMI_SIZE", "PMI_JOBID", nullptr},
    {"pmix", "PMIX_RANK", "SLURM_STEP_NUM_TASKS", "PMIX_NAMESPACE", nullptr},
    {"environment", "RANK", "WORLD_SIZE", nullptr, "WORLD_SIZE"},
    /* A batch script has SLURM_PROCID too, but no step. */
    {"slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", nullptr, "SLURM_STEP_NUM_TASKS"},
};

static const char *variable(GStrv environment, const char *name)
{
    const char *value = name ? g_environ_getenv(environment, name) : nullptr;
    return value && *value ? value : nullptr;
}

/* -1 if it is not set, or not a number. */
static json_int_t number(GStrv environment, const char *name, guint64 most)
{
    guint64 value;
    const char *text = variable(environment, name) ?: "";
    return g_ascii_string_to_unsigned(text, 10, 0, most, &value, nullptr) ? (json_int_t)value : -1;
}

static void set_name(json_t *job_info, const char *key, const char *value)
{
    if (value)
        json_object_set_new(job_info, key, json_text_take(g_strndup(value, MAX_NAME_LENGTH)));
}

static void add_rank(json_t *job_info, GStrv environment)
{
    for (size_t i = 0; i < G_N_ELEMENTS(launchers); i++) {
        const Launcher *launcher = &launchers[i];
        json_int_t rank = number(environment, launcher->rank, MAX_WORLD_SIZE - 1);
        json_int_t size = number(environment, launcher->world_size, MAX_WORLD_SIZE);
        if (rank < 0 || (launcher->proof && !variable(environment, launcher->proof)))
            continue;
        set_name(job_info, "launcher", launcher->name);
        set_name(job_info, "run", variable(environment, launcher->run));
        json_object_set_new(job_info, "rank", json_integer(rank));
        if (size > rank)
            json_object_set_new(job_info, "world_size", json_integer(size));
        return;
    }
}

static char *first_group(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    return g_regex_match(regex, text ?: "", 0, &match) ? g_match_info_fetch(match, 1) : nullptr;
}

static char *digits(GStrv environment, const char *name)
{
    json_int_t value = number(environment, name, G_MAXUINT32);
    return value < 0 ? nullptr : g_strdup_printf("%lld", value);
}

char *job_info_find_sluid(const char *cgroups)
{
    return first_group("slurmstepd[^/\\n]*\\.scope/(" SLUID_PATTERN ")(?:/|$)", cgroups);
}

char *job_info_parse_stepd_job(const char *cgroups, const char *title)
{
    g_autofree char *step = first_group("/(step_[^/\\n]+)/slurm$", cgroups);
    return step ? first_group("\\Aslurmstepd: \\[(\\d+)\\.", title) : nullptr;
}

/* The cgroup comes first, because a process can neither clear nor forge it. */
static void add_slurm(json_t *job_info, GStrv environment, const char *cgroups)
{
    g_autofree char *job =
        first_group("slurm.*/job_(\\d+)(?:/|$)", cgroups) ?: digits(environment, "SLURM_JOB_ID");
    g_autofree char *sluid = job_info_find_sluid(cgroups);
    if (!job && !sluid)
        return;
    g_autofree char *step =
        first_group("slurm.*/(?:job_\\d+|" SLUID_PATTERN ")/step_(\\w+)", cgroups)
            ?: digits(environment, "SLURM_STEP_ID");
    set_name(job_info, "slurm_job", job);
    set_name(job_info, "slurm_step", step);
    set_name(job_info, "slurm_node", variable(environment, "SLURMD_NODENAME"));
}

static void add_container(json_t *job_info, GStrv environment, const char *cgroups)
{
    g_autofree char *container = first_group("[/-]([0-9a-f]{64})(?:\\.scope|/|$)", cgroups);
    g_autofree char *pod = first_group("kubepods.*[/-]pod([0-9a-f_-]{32,36})", cgroups);
    set_name(job_info, "container", container);
    set_name(job_info, "pod_uid", pod ? g_strdelimit(pod, "_", '-') : nullptr);
    if (pod || variable(environment, "KUBERNETES_SERVICE_HOST"))
        set_name(job_info, "pod", variable(environment, "HOSTNAME"));
}

json_t *job_info_new(GStrv environment, const char *cgroups)
{
    struct utsname system = {};
    (void)uname(&system);
    json_t *job_info = json_object();
    set_name(job_info, "host", system.nodename);
    add_container(job_info, environment, cgroups);
    add_slurm(job_info, environment, cgroups);
    add_rank(job_info, environment);
    return job_info;
}

bool job_info_is_slurm_id(const char *text)
{
    return g_regex_match_simple("^[1-9][0-9]*(\\.[0-9]+)?\\z", text, G_REGEX_RAW, 0);
}

char *job_info_format_slurm_id(const json_t *job_info, bool with_step)
{
    const char *step = with_step ? json_get_text(job_info, "slurm_step", nullptr) : nullptr;
    return g_strjoin(".", json_get_text(job_info, "slurm_job", ""), step, nullptr);
}

bool job_info_is_in_slurm_job(const json_t *job_info, const char *id)
{
    g_autofree char *own = job_info_format_slurm_id(job_info, strchr(id, '.') != nullptr);
    return g_str_equal(own, id);
}
