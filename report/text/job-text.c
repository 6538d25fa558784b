#include "report/text/job-text.h"

#include <sys/utsname.h>

#include "lib/procfs/job-info.h"

static void append_part(GString *out, const char *label, const char *value)
{
    if (value && *value)
        g_string_append_printf(out, "%s%s %s", out->len ? ", " : "", label, value);
}

char *job_info_text(const json_t *job_info)
{
    GString *out = g_string_new(nullptr);
    if (json_object_get(job_info, "rank")) {
        g_string_printf(out, "rank %lld", json_get_int(job_info, "rank"));
        if (json_object_get(job_info, "world_size"))
            g_string_append_printf(out, " of %lld", json_get_int(job_info, "world_size"));
        g_string_append_printf(out, " (%s)", json_get_text(job_info, "launcher", "?"));
    }
    g_autofree char *id = job_info_format_slurm_id(job_info, true);
    g_autofree char *container = g_strndup(json_get_text(job_info, "container", ""), 12);
    append_part(out, "Slurm job", id);
    append_part(out, "pod", json_get_text(job_info, "pod", nullptr));
    append_part(out, "container", container);
    return g_string_free(out, FALSE);
}
