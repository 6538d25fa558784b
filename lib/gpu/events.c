#include "lib/gpu/events.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/each.h"
#include "lib/gpu/devices.h"

enum {
    /* The facility is the priority divided by 8. Writes to /dev/kmsg never get facility 0. */
    MAX_KERNEL_PRIORITY = 7,
    IS_HANG = 1 << 0,
    MENTIONS_PROCESS = 1 << 1,
    IS_CONTINUATION = 1 << 2,
    ACCEPTS_CONTINUATION = 1 << 3,
};

static constexpr double CONTINUATION_SECONDS = 1;

/* Either name can imitate the first id. If one does, only the final thread id is reliable. */
#define AMDGPU_TASK                                                                                \
    "(?|(?:(?! thread ).)* pid (\\d+) thread (?:(?! thread ).)* pid \\d+|.* pid (\\d+))\\)?$"

/* msm logs as the driver of its DRM device: a display controller, or else the GPU. */
#define MSM_DRIVERS "msm.*|mdp4|adreno"
#define AMDGPU_PAGE_FAULT "(?:\\[\\w+\\] (?:\\S+ )?page fault \\(src_id:|GPU fault detected: )"
/* i915 truncates "NAME[PID]" to 23 bytes, which can remove the closing bracket. */
#define I915_CONTEXT ".*\\[(\\d+)\\]?"

/* A pattern matches from the end of the driver's prefix; its group 1 is the pid. A process chooses
 * its own name, so a pid that follows a name is anchored at the end of the text. */
static const struct {
    const char *driver; /* A pattern for the whole name. */
    const char *pattern;
    const char *meaning;
    unsigned flags;
} messages[] = {
    {"amdgpu", "ring \\S+ timeout, but soft recovered",
     "a job timed out, and was cancelled without a reset", IS_HANG},
    {"amdgpu", "ring \\S+ timeout, signaled seq=", "a job timed out",
     IS_HANG | ACCEPTS_CONTINUATION},
    {"amdgpu", "Process information: process " AMDGPU_TASK, "a job timed out",
     IS_HANG | MENTIONS_PROCESS},
    /* amdgpu_vm_print_task_info() follows both timeouts and page faults. */
    {"amdgpu", " *(?:Process|in process|for process) " AMDGPU_TASK, "",
     IS_CONTINUATION | MENTIONS_PROCESS},
    {"amdgpu", "GPU reset begin!", "the GPU is being reset", IS_HANG},
    {"amdgpu", "GPU jobs stop begin!", "all jobs are being stopped after a fatal error", IS_HANG},
    {"amdgpu", "VRAM is lost", "a reset has destroyed all video memory", IS_HANG},
    {"amdgpu", AMDGPU_PAGE_FAULT "[^)]*? for process " AMDGPU_TASK,
     "a shader used an address that is not mapped", MENTIONS_PROCESS},
    {"amdgpu", AMDGPU_PAGE_FAULT, "a shader used an address that is not mapped",
     ACCEPTS_CONTINUATION},
    {"amdgpu", "qcm fence wait loop timeout expired", "a compute queue did not answer", IS_HANG},
    {"amdgpu",
     "(?:HIQ MQD's queue_doorbell_id0 is not 0, |XCC \\d+: |cp )?[Qq]ueue preemption "
     "(?:failed|time out)",
     "a compute queue could not be preempted", IS_HANG},
    {"amdgpu", "MES(?:\\(\\d+\\))? failed to (?:respond to|response) msg=",
     "the GPU's scheduler did not answer", IS_HANG},
    {"i915", I915_CONTEXT " context reset due to GPU hang$", "a context that hung has been reset",
     IS_HANG | MENTIONS_PROCESS},
    {"i915", "GPU HANG: ecode \\w+:\\w+:\\w+, in .* \\[(\\d+)\\]$", "an engine hung",
     IS_HANG | MENTIONS_PROCESS},
    {"i915", "GPU HANG: ecode \\w+:\\w+:\\w+$", "an engine hung", IS_HANG},
    {"i915", "Resetting \\S+ for (?:stopped|no) heartbeat on ", "an engine stopped answering",
     IS_HANG},
    {"i915", "Resetting \\S+ for preemption time out", "work could not be preempted in time",
     IS_HANG},
    {"i915", "Resetting chip for GuC failed to reset engine ", "an engine reset failed", IS_HANG},
    {"i915", "Fence expiration time out i915-(?:" I915_CONTEXT ":[[:xdigit:]]+!$)?",
     "a request ran past its time limit", IS_HANG | MENTIONS_PROCESS},
    {"xe", "Timedout job: seqno=.* in .* \\[(\\d+)\\]$", "a job timed out",
     IS_HANG | MENTIONS_PROCESS},
    {"xe", "Timedout job: seqno=", "a job timed out", IS_HANG},
    {"xe", "Engine reset: engine_class=", "an engine has been reset", IS_HANG},
    {"xe", "CRITICAL: Xe has declared device \\S+ as wedged",
     "the driver has given up on the device", IS_HANG},
    /* nouveau names the process that opened the node, which may have passed it on. */
    {"nouveau", ".*: (?:job timeout, )?channel \\d+ killed!$", "a channel has been killed",
     IS_HANG | MENTIONS_PROCESS},
    {"nouveau", "fifo: SCHED_ERROR ", "the GPU's scheduler failed", IS_HANG},
    {"nouveau", ".*: failed to idle channel \\d+ \\[", "a channel did not finish its work",
     IS_HANG | MENTIONS_PROCESS},
    {MSM_DRIVERS, "\\S+: hangcheck detected gpu lockup", "the GPU locked up", IS_HANG},
    {MSM_DRIVERS, "\\S+: offending task: ", "the GPU locked up", IS_HANG | MENTIONS_PROCESS},
    {"nvidia", "GPU has fallen off the bus",
     "the GPU has fallen off the bus; check its power and seating", IS_HANG},
    {".*", "(?:\\[[A-Z]+:\\d+:[^]]*\\] )?flip_done timed out$", "a page flip never completed",
     IS_HANG},
    {".*", "\\[[A-Z]+:\\d+:[^]]*\\] commit wait timed out$", "a display update never completed",
     IS_HANG},
};

/* How drivers begin the messages that have no device fields. Group 1 is a PCI address. */
static const struct {
    const char *driver;
    const char *pattern;
} prefixes[] = {
    {"nvidia", "NVRM: (?=Xid \\(PCI:([[:xdigit:]:]+))"},
    {"nvidia", "NVRM: GPU (?:at )?([[:xdigit:]:]+\\.\\d): "},
    {"nvidia", "(?:NVRM|nvidia(?:-[a-z]+)?): "},
    {"amdgpu", "(?=amdgpu: |\\[drm:(?:amdgpu_|mes_v\\d)|\\[drm\\] VRAM is lost)|kfd kfd: "},
    {"i915", "(?=Fence expiration time out i915-([[:xdigit:]:]+\\.\\d):)"},
    {"", "(?=\\[drm[]:])"},
};

/* From NVIDIA's Xid catalogue and nverror.h. */
static const struct {
    unsigned code;
    bool is_hang;
    const char *meaning;
} xids[] = {
    {8, true, "the GPU stopped processing"},
    {13, false, "a graphics engine exception, usually a bug in the program"},
    {31, false, "a memory page fault, usually a bad address in a kernel"},
    {32, false, "a corrupt command stream"},
    {43, false, "a channel was stopped after a fault of its own"},
    {45, false, "a channel was removed because of an earlier error or its process's exit"},
    {48, true, "an uncorrectable memory error; the GPU needs a reset"},
    {61, true, "an internal microcontroller hit a breakpoint"},
    {62, true, "an internal microcontroller halted"},
    {63, false, "a faulty memory page has been retired"},
    {64, true, "a faulty memory page could not be retired"},
    {74, true, "an NVLink error"},
    {79, true, "the GPU has fallen off the bus; check its power and seating"},
    {92, false, "many correctable memory errors"},
    {94, false, "a memory error that was contained to one program"},
    {95, true, "a memory error that could not be contained; the GPU needs a reset"},
    {109, true, "a context switch timed out"},
    {119, true, "the GPU's system processor did not answer in time"},
    {120, true, "the GPU's system processor failed"},
    {140, true, "an uncorrectable memory error escaped containment; the GPU needs a reset"},
    {143, true, "the GPU failed to initialise"},
    {158, true, "a fatal timeout in the GPU"},
    {167, true, "a fatal PCIe timeout"},
    {169, true, "the GPU's security processor halted"},
    {171, true, "an uncorrectable DRAM error"},
    {172, true, "an uncorrectable SRAM error"},
    {173, true, "the link between the CPU and the GPU failed"},
};

/* NULL unless `pattern` matches at the start of `text`. */
static GMatchInfo *match_start(const char *pattern, const char *text)
{
    /* A bundle matches every record of the log, so each pattern is compiled once. */
    static GHashTable *regexes;
    G_LOCK_DEFINE_STATIC(regexes);
    G_LOCK(regexes);
    regexes = regexes ?: g_hash_table_new(g_str_hash, g_str_equal);
    GRegex *regex = g_hash_table_lookup(regexes, pattern);
    if (!regex) {
        regex =
            g_regex_new(pattern, G_REGEX_RAW | G_REGEX_ANCHORED | G_REGEX_NEWLINE_LF, 0, nullptr);
        g_hash_table_insert(regexes, (char *)pattern, regex);
    }
    G_UNLOCK(regexes);
    g_autoptr(GMatchInfo) match = nullptr;
    return g_regex_match(regex, text, 0, &match) ? g_steal_pointer(&match) : nullptr;
}

static void copy_group(const GMatchInfo *match, int group, char *buffer, size_t size)
{
    g_autofree char *text = match ? g_match_info_fetch(match, group) : nullptr;
    g_strlcpy(buffer, text ?: "", size);
}

/* 0 if `match` is NULL, or `group` is unset or out of range. */
static int parse_group(const GMatchInfo *match, int group)
{
    char digits[16];
    guint64 number = 0;
    copy_group(match, group, digits, sizeof(digits));
    (void)g_ascii_string_to_unsigned(digits, 10, 0, INT_MAX, &number, nullptr);
    return (int)number;
}

static const char *skip_match(const GMatchInfo *match)
{
    int end = 0;
    (void)g_match_info_fetch_pos(match, 0, nullptr, &end);
    return g_match_info_get_string(match) + end;
}

static bool matches_whole(const char *pattern, const char *text)
{
    g_autoptr(GMatchInfo) match = match_start(pattern, text);
    return match && *skip_match(match) == '\0';
}

static void set_meaning(GpuEvent *event, bool is_hang, const char *meaning)
{
    event->is_hang = is_hang;
    g_strlcpy(event->meaning, meaning, sizeof(event->meaning));
}

/* dev_printk() begins `text` with "DRIVER DEVICE: " and repeats the device in `fields`, which no
 * message text can alter. Returns the rest of `text`, or NULL. */
static const char *parse_device_prefix(const char *text, const char *fields, GpuEvent *event)
{
    g_autoptr(GMatchInfo) device = match_start("(?s:.*?)\n DEVICE=\\+[^:\n]+:(.+)", fields);
    g_autoptr(GMatchInfo) prefix =
        device ? match_start("(?|(amdgpu|radeon|i915|xe|nouveau|nvidia|adreno|virtio_gpu) (\\S+): "
                             "|(\\S+) (\\S+): (?=\\[drm[]:]))",
                             text)
               : nullptr;
    if (!prefix)
        return nullptr;
    g_autofree char *prefix_device = g_match_info_fetch(prefix, 2);
    copy_group(prefix, 1, event->driver, sizeof(event->driver));
    copy_group(device, 1, event->bus_id, sizeof(event->bus_id));
    return g_str_equal(prefix_device, event->bus_id) ? skip_match(prefix) : nullptr;
}

/* Sets the driver and the device of `event`. Returns the rest of `text`, or NULL. */
static const char *parse_prefix(const char *text, const char *fields, GpuEvent *event)
{
    if (strstr(fields, "\n DEVICE=+"))
        return parse_device_prefix(text, fields, event);
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        g_autoptr(GMatchInfo) prefix = match_start(prefixes[i].pattern, text);
        if (!prefix)
            continue;
        g_strlcpy(event->driver, prefixes[i].driver, sizeof(event->driver));
        copy_group(prefix, 1, event->bus_id, sizeof(event->bus_id));
        return skip_match(prefix);
    }
    return nullptr;
}

static char *describe_xid(unsigned code, const char *details, bool *is_hang)
{
    enum {
        FIRST_NVLINK_XID = 144,
        LAST_NVLINK_XID = 150,
        RECOVERY_ACTION_XID = 154,
        NVLINK_SOFTWARE_XID = 155,
        /* From NV2080_CTRL_GPU_RECOVERY_ACTION. The other actions let running work finish. */
        RESET_FUNCTION = 1,
        REBOOT_OS = 2,
        RESET_BUS = 6,
        REBOOT_SYSTEM = 7,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(xids); i++)
        if (xids[i].code == code) {
            *is_hang = xids[i].is_hang;
            return g_strdup(xids[i].meaning);
        }
    if ((code >= FIRST_NVLINK_XID && code <= LAST_NVLINK_XID) || code == NVLINK_SOFTWARE_XID) {
        g_autoptr(GMatchInfo) fatal = match_start(".* Fatal +XC\\d+ +i\\d+ +Link ", details);
        *is_hang = fatal != nullptr;
        return g_strdup(fatal ? "a fatal NVLink error" : "an NVLink error");
    }
    g_autoptr(GMatchInfo) action = match_start(".* to 0x(\\d+) \\(([\\w ]+)\\)$", details);
    if (code != RECOVERY_ACTION_XID || !action)
        return g_strdup("which NVIDIA's catalogue explains");
    int number = parse_group(action, 1);
    *is_hang = number == RESET_FUNCTION || number == REBOOT_OS || number == RESET_BUS ||
               number == REBOOT_SYSTEM;
    g_autofree char *name = g_match_info_fetch(action, 2);
    return g_strconcat("the action needed to recover the GPU is now: ", name, nullptr);
}

/* For an Xid without a channel, such as 119, older drivers can print the current process. */
static bool is_channel_xid(unsigned code)
{
    static const unsigned codes[] = {8, 13, 31, 32, 43, 45, 69, 94, 109};
    for (size_t i = 0; i < G_N_ELEMENTS(codes); i++)
        if (codes[i] == code)
            return true;
    return false;
}

static bool parse_xid(const char *message, GpuEvent *event)
{
    g_autoptr(GMatchInfo) match = match_start("Xid \\([^)]*\\): (\\d+),(?: pid=(\\d+),)?", message);
    if (!match)
        return false;
    unsigned code = (unsigned)parse_group(match, 1);
    g_autofree char *meaning = describe_xid(code, skip_match(match), &event->is_hang);
    (void)g_snprintf(event->meaning, sizeof(event->meaning), "Xid %u, %s", code, meaning);
    event->mentions_process = parse_group(match, 2) != 0;
    event->pid = is_channel_xid(code) ? parse_group(match, 2) : 0;
    return true;
}

static bool parse_message(const char *message, GpuEvent *event)
{
    if (g_str_equal(event->driver, "nvidia") && parse_xid(message, event))
        return true;
    g_autoptr(GMatchInfo) tags = match_start(
        "(?:amdgpu: |\\[drm(?::[\\w.]+(?: \\[\\w+\\])?)?\\] |\\*ERROR\\* |(?:Tile|GT)\\d+: )*",
        message);
    for (size_t i = 0; tags && i < G_N_ELEMENTS(messages); i++) {
        g_autoptr(GMatchInfo) match = matches_whole(messages[i].driver, event->driver)
                                          ? match_start(messages[i].pattern, skip_match(tags))
                                          : nullptr;
        if (!match)
            continue;
        set_meaning(event, messages[i].flags & IS_HANG, messages[i].meaning);
        event->pid = parse_group(match, 1);
        event->mentions_process = messages[i].flags & MENTIONS_PROCESS;
        event->is_continuation = messages[i].flags & IS_CONTINUATION;
        event->accepts_continuation = messages[i].flags & ACCEPTS_CONTINUATION;
        return *event->driver != '\0';
    }
    return false;
}

/* A record reads "priority,sequence,microseconds,flags;text\n", then " KEY=value\n" for each field.
 * The kernel escapes newlines in the text. */
bool gpu_log_parse_record(const char *record, GpuLogEntry *entry)
{
    g_autoptr(GMatchInfo) header = match_start("(\\d{1,4}),\\d+,(\\d+),[^;\n]*;", record);
    if (!header || parse_group(header, 1) > MAX_KERNEL_PRIORITY)
        return false;
    GpuLogEntry parsed = {};
    const char *text = skip_match(header);
    const char *fields = strchrnul(text, '\n');
    g_autofree char *line = g_strndup(text, (size_t)(fields - text));
    const char *message = parse_prefix(line, fields, &parsed.event);
    if (!message)
        return false;
    g_autofree char *microseconds = g_match_info_fetch(header, 2);
    parsed.time = g_ascii_strtod(microseconds, nullptr) / 1e6;
    g_strlcpy(parsed.text, line, sizeof(parsed.text));
    parsed.is_event = parse_message(message, &parsed.event);
    if (parsed.event.is_continuation) {
        parsed.is_event = entry->event.accepts_continuation &&
                          g_str_equal(entry->event.bus_id, parsed.event.bus_id) &&
                          parsed.time - entry->time < CONTINUATION_SECONDS;
        if (parsed.is_event)
            set_meaning(&parsed.event, entry->event.is_hang, entry->event.meaning);
    }
    *entry = parsed;
    return true;
}

bool gpu_event_from_log(const char *record, GpuEvent *event)
{
    GpuLogEntry entry = {};
    (void)gpu_log_parse_record(record, &entry);
    *event = entry.event;
    return entry.is_event;
}

bool gpu_event_from_uevent(const char *fields, GpuEvent *event)
{
    g_autoptr(GMatchInfo) device =
        match_start("change@/devices/(?:.*/)?([^/\n]+)/(?:drm/card|accel/accel)\\d+\n(?:.*\n)*?"
                    "SUBSYSTEM=(?:drm|accel)\n",
                    fields);
    g_autoptr(GMatchInfo) wedged = match_start("(?s:.*?)\nWEDGED=(.*)", fields);
    if (!device || !wedged)
        return false;
    g_autoptr(GMatchInfo) task = match_start("(?s:.*?)\nPID=(\\d+)\n", fields);
    g_autofree char *methods = g_match_info_fetch(wedged, 1);
    g_autofree char *meaning =
        g_str_equal(methods, "none")
            ? g_strdup("the device was wedged, and a reset has recovered it")
            : g_strconcat("the device is wedged; the ways to recover it are: ", methods, nullptr);
    *event = (GpuEvent){.pid = parse_group(task, 1)};
    copy_group(device, 1, event->bus_id, sizeof(event->bus_id));
    set_meaning(event, true, meaning);
    return true;
}

void gpu_event_from_dump(const char *driver, const char *head, GpuEvent *event)
{
    /* A name has up to 15 bytes, newlines included. Older xe dumps have no "Reason" and no pid, so
     * there a number in brackets is part of the name. */
    const char *pattern =
        g_str_equal(driver, "amdgpu") ? "(?s)(?>.*?\nprocess_name: ).{0,15} PID: (\\d+)\n"
        : g_str_equal(driver, "xe") ? "[^\n]*\nReason: (?s)(?>.*?\nProcess: ).{0,15} \\[(\\d+)\\]\n"
                                    : nullptr;
    g_autoptr(GMatchInfo) task = pattern ? match_start(pattern, head) : nullptr;
    *event = (GpuEvent){.pid = parse_group(task, 1)};
    g_strlcpy(event->driver, driver, sizeof(event->driver));
    set_meaning(event, true, "it has saved a device coredump");
}

bool gpu_event_matches_devices(const GpuEvent *event, const GArray *devices)
{
    FOR_EACH_VALUE(GpuDevice, device, devices)
        if (*event->bus_id ? gpu_device_has_bus_id(device, event->bus_id)
                           : g_str_equal(device->driver, event->driver))
            return true;
    return false;
}

char *kernel_log_read_record(int fd)
{
    char record[8192];
    ssize_t size;
    /* EPIPE says that older records have been overwritten. */
    while ((size = read(fd, record, sizeof(record))) < 0 && errno == EPIPE)
        continue;
    return size > 0 ? g_strndup(record, (size_t)size) : nullptr;
}
