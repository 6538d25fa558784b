#include "report/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/procfs/proc.h"
#include "report/bundle.h"

/* A disk that others have filled does not cost a user their recent bundles. */
static constexpr int ALWAYS_KEPT_BYTES = 16 << 20;
static constexpr double LOCK_TIMEOUT_SECONDS = 2;
#define SUFFIX ".tar.zst"
/* The limits apply only to files with such a name. */
#define NAME_PATTERN "^[^.].*-[0-9]+-[0-9]{8}T[0-9]{6}Z(-[0-9]+)?\\.tar\\.zst$"

char *store_directory(bool is_daemon)
{
    const char *chosen = g_getenv("HANGWATCH_STORE");
    if (chosen && *chosen)
        return g_canonicalize_filename(chosen, nullptr);
    if (is_daemon || geteuid() == 0)
        return g_strdup(SYSTEM_STORE);
    return g_build_filename(g_get_user_state_dir(), "hangwatch", nullptr);
}

bool store_create(const char *directory, GError **error)
{
    /* Root's is open to all, so that users can reach the bundles of their own processes. */
    if (g_mkdir_with_parents(directory, geteuid() == 0 ? 0755 : 0700) == 0 &&
        faccessat(AT_FDCWD, directory, W_OK | X_OK, AT_EACCESS) == 0)
        return true;
    return fail_errno(error, "cannot keep bundles in %s (set HANGWATCH_STORE to another folder)",
                      directory);
}

static char *file_stem(const json_t *summary)
{
    g_autofree char *name = g_strndup(json_get_text(summary, "name", ""), 64);
    g_strcanon(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._+-", '_');
    g_autoptr(GDateTime) time =
        g_date_time_new_from_iso8601(json_get_text(summary, "time", ""), nullptr)
            ?: g_date_time_new_now_utc();
    g_autofree char *stamp = g_date_time_format(time, "%Y%m%dT%H%M%SZ");
    return g_strdup_printf("%s%s-%lld-%s", g_ascii_isalnum(*name) || *name == '_' ? "" : "_", name,
                           json_get_int(summary, "pid"), stamp);
}

/* Ends an automatic bundle, as a zstd skippable frame (RFC 8878, 3.1.2). It identifies the inode
 * that it was written to, so it does not hold for a copy. */
typedef struct {
    uint32_t magic, payload_size;
    char label[16];
    uint64_t inode, birth_time_ns; /* Inode numbers are reused. */
} AutomaticTag;

static AutomaticTag make_automatic_tag(int fd)
{
    struct statx status = {};
    (void)statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
    uint64_t birth_time_ns =
        (uint64_t)status.stx_btime.tv_sec * 1'000'000'000 + status.stx_btime.tv_nsec;
    return (AutomaticTag){GUINT32_TO_LE(0x184D2A50),
                          GUINT32_TO_LE(sizeof(AutomaticTag) - offsetof(AutomaticTag, label)),
                          "automatic", status.stx_ino,
                          status.stx_mask & STATX_BTIME ? birth_time_ns : 0};
}

static bool append_automatic_tag(int fd)
{
    const AutomaticTag tag = make_automatic_tag(fd);
    /* A short write sets no errno. */
    errno = ENOSPC;
    return write(fd, &tag, sizeof(tag)) == sizeof(tag);
}

static bool has_automatic_tag(const StoredFile *file)
{
    auto_fd int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    const AutomaticTag expected = make_automatic_tag(fd);
    AutomaticTag tag;
    return pread(fd, &tag, sizeof(tag), (off_t)file->size - (off_t)sizeof(tag)) == sizeof(tag) &&
           memcmp(&tag, &expected, sizeof(tag)) == 0;
}

/* An array of StoredFile, newest first: the automatic bundles, or all the others. */
static GArray *list_bundles(const char *directory, bool is_automatic)
{
    g_autoptr(GArray) files = store_files((const char *[]){directory, nullptr}, NAME_PATTERN);
    guint count = 0;
    FOR_EACH_VALUE(StoredFile, file, files) {
        if (has_automatic_tag(file) != is_automatic)
            continue;
        const StoredFile selected = *file;
        *file = g_array_index(files, StoredFile, count);
        g_array_index(files, StoredFile, count++) = selected;
    }
    return g_array_set_size(g_steal_pointer(&files), count);
}

typedef struct {
    double count, bytes;
} Usage;

static Usage measure_usage(const GArray *bundles, uid_t owner)
{
    Usage usage = {};
    FOR_EACH_VALUE(StoredFile, file, bundles)
        if (file->owner == owner)
            usage = (Usage){usage.count + 1, usage.bytes + file->size};
    return usage;
}

/* The size that bundles now taking `used_bytes` may have, if `keep_free` is to be left. */
static double get_disk_allowance(const StoreRequest *request, double used_bytes)
{
    struct statvfs disk;
    if (statvfs(request->directory, &disk) < 0)
        return G_MAXDOUBLE;
    double free_bytes = (double)disk.f_bavail * (double)disk.f_frsize;
    return MAX(free_bytes + used_bytes - request->limits.keep_free, ALWAYS_KEPT_BYTES);
}

/* The config key of the limit that `usage` exceeds, or NULL. */
static const char *find_exceeded_limit(const StoreLimits *limits, Usage usage,
                                       double disk_allowance)
{
    return usage.count > limits->max_bundles ? "max-bundles"
           : usage.bytes > limits->max_bytes ? "max-size"
           : usage.bytes > disk_allowance    ? "keep-free"
                                             : nullptr;
}

static bool has_quota(const StoreRequest *request)
{
    return !request->is_automatic && request->limits.max_bundles > 0;
}

bool store_check_quota(const StoreRequest *request, GError **error)
{
    if (!has_quota(request))
        return true;
    g_autoptr(GArray) bundles = list_bundles(request->directory, false);
    const Usage usage = measure_usage(bundles, request->owner);
    /* The new bundle's size is not counted, so a core file larger than max-size can be saved. */
    const char *limit =
        find_exceeded_limit(&request->limits, (Usage){usage.count + 1, usage.bytes + 1},
                            get_disk_allowance(request, usage.bytes));
    g_autofree char *size = g_format_size_full((guint64)usage.bytes, G_FORMAT_SIZE_IEC_UNITS);
    return !limit ||
           fail(error,
                "not saved: uid %u has reached the quota [store] %s in %s, with %.0f bundle%s (%s) "
                "that only the owner removes; remove some, or use 'hangwatch dump --output'",
                request->owner, limit, request->directory, usage.count, usage.count == 1 ? "" : "s",
                size);
}

/* Makes the quota check and the link one step. The lock is outside the store, where any user could
 * hold it, and has a timeout, because its holder can be stopped. */
static int lock_quota(uid_t owner)
{
    g_autofree char *directory = runtime_directory();
    g_autofree char *path = g_strdup_printf("%s/quota-%u.lock", directory, owner);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    double deadline = monotonic_seconds() + LOCK_TIMEOUT_SECONDS;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
           monotonic_seconds() < deadline)
        g_usleep(1000);
    return fd;
}

static bool copy_to_disk(const StoreRequest *request, int from, int to)
{
    off_t offset = 0;
    ssize_t copied;
    while ((copied = sendfile(to, from, &offset, 1 << 30)) > 0)
        continue;
    return copied == 0 && (!request->is_automatic || append_automatic_tag(to)) &&
           (request->owner == geteuid() || fchown(to, request->owner, (gid_t)-1) == 0) &&
           fsync(to) == 0;
}

static char *link_under_free_name(const char *source, const char *directory, const char *stem)
{
    for (int attempt = 1;; attempt++) {
        g_autofree char *path = attempt == 1
                                    ? g_strdup_printf("%s/%s" SUFFIX, directory, stem)
                                    : g_strdup_printf("%s/%s-%d" SUFFIX, directory, stem, attempt);
        if (linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
            return g_steal_pointer(&path);
        if (errno != EEXIST)
            return nullptr;
    }
}

static char *link_within_quota(const StoreRequest *request, int fd, const json_t *summary,
                               GError **error)
{
    auto_fd int lock_fd = has_quota(request) ? lock_quota(request->owner) : -1;
    if (!store_check_quota(request, error))
        return nullptr;
    g_autofree char *source = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *stem = file_stem(summary);
    char *path = link_under_free_name(source, request->directory, stem);
    if (!path)
        fail_errno(error, "cannot write a bundle in %s", request->directory);
    return path;
}

char *store_add(const StoreRequest *request, int bundle_fd, const json_t *summary, GError **error)
{
    const char *directory = request->directory;
    if (!store_create(directory, error))
        return nullptr;

    /* A file without a name leaves nothing behind a writer that is killed. NFS has none such. */
    auto_fd int fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    g_autofree char *partial =
        fd < 0 ? g_strdup_printf("%s/" PARTIAL_PREFIX "XXXXXX", directory) : nullptr;
    fd = partial ? g_mkstemp_full(partial, O_WRONLY | O_CLOEXEC, 0600) : fd;
    char *path = nullptr;
    if (fd >= 0 && copy_to_disk(request, bundle_fd, fd))
        path = link_within_quota(request, fd, summary, error);
    else
        fail_errno(error, "cannot write a bundle in %s", directory);
    if (partial)
        (void)unlink(partial);

    /* The user's next step may be the power button. */
    auto_fd int directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    (void)fsync(directory_fd);
    return path;
}

static char *recovery_marker(const char *bundle)
{
    const char *name = text_basename(bundle);
    return g_strdup_printf("%.*s.%s.recovered", (int)(name - bundle), bundle, name);
}

static void stored_file_clear(void *file)
{
    g_free(((StoredFile *)file)->path);
}

static int compare_age(const void *a, const void *b)
{
    double difference = ((const StoredFile *)a)->age - ((const StoredFile *)b)->age;
    return (difference > 0) - (difference < 0);
}

static void add_files(GArray *files, const char *directory, const GRegex *regex)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, nullptr);
    double now = (double)g_get_real_time() / G_USEC_PER_SEC;
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_regex_match(regex, name, 0, nullptr)
                                    ? g_build_filename(directory, name, nullptr)
                                    : nullptr;
        struct stat status;
        if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
            continue;
        double written = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
        StoredFile file = {g_steal_pointer(&path), now - written, (double)status.st_size,
                           status.st_uid};
        g_array_append_val(files, file);
    }
}

GArray *store_files(const char *const *directories, const char *pattern)
{
    GArray *files = g_array_new(FALSE, FALSE, sizeof(StoredFile));
    g_array_set_clear_func(files, stored_file_clear);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, nullptr);
    for (; *directories; directories++)
        add_files(files, *directories, regex);
    g_array_sort(files, compare_age);
    return files;
}

static void remove_bundle(const StoreRequest *request, const char *path, const char *limit)
{
    if (unlink(path) < 0)
        return;
    g_autofree char *marker = recovery_marker(path);
    (void)unlink(marker);
    g_autofree char *message =
        g_strdup_printf("removed the automatic bundle %s, which exceeded [store] %s", path, limit);
    request->log(message);
}

/* Removes automatic bundles that are too old, and the owner's oldest until the other limits hold,
 * but never `newest`, which may be NULL. */
static void prune_bundles(const StoreRequest *request, const char *newest)
{
    const char *directory = request->directory;
    g_autoptr(GArray) bundles = list_bundles(directory, true);
    double allowance = get_disk_allowance(request, measure_usage(bundles, request->owner).bytes);
    Usage kept = {};
    /* By its time it may not be the newest, if the clock was set back. */
    FOR_EACH_VALUE(StoredFile, file, bundles)
        if (g_strcmp0(file->path, newest) == 0)
            kept = (Usage){1, file->size};
    FOR_EACH_VALUE(StoredFile, file, bundles) {
        if (g_strcmp0(file->path, newest) == 0)
            continue;
        bool is_own = file->owner == request->owner;
        const Usage with_file = {kept.count + 1, kept.bytes + file->size};
        const char *limit = file->age > request->limits.max_seconds ? "max-age"
                            : is_own ? find_exceeded_limit(&request->limits, with_file, allowance)
                                     : nullptr;
        if (limit)
            remove_bundle(request, file->path, limit);
        else if (is_own)
            kept = with_file;
    }

    /* Left by a writer that was killed. */
    g_autoptr(GArray) partials =
        store_files((const char *[]){directory, nullptr}, "^\\" PARTIAL_PREFIX ".{6}$");
    for (guint i = 0; i < partials->len; i++)
        if (g_array_index(partials, StoredFile, i).age > 3600)
            (void)unlink(g_array_index(partials, StoredFile, i).path);
}

char *store_save(const StoreRequest *request, int bundle_fd, const json_t *summary, GError **error)
{
    char *path = store_add(request, bundle_fd, summary, nullptr);
    if (!path) {
        /* If the disk is full, that may make room. */
        prune_bundles(request, nullptr);
        path = store_add(request, bundle_fd, summary, error);
    }
    if (path)
        prune_bundles(request, path);
    return path;
}

json_t *store_summary(const char *bundle)
{
    auto_fd int fd = open(bundle, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    json_t *summary = fd < 0 ? nullptr : bundle_read_json(fd, BUNDLE_SUMMARY, nullptr);
    json_object_set_new(summary, "bundle", json_text(bundle));
    return summary;
}

void store_mark_recovered(const char *bundle)
{
    g_autofree char *marker = recovery_marker(bundle);
    if (access(bundle, F_OK) == 0)
        (void)mknod(marker, S_IFREG | 0644, 0);
}

bool store_process_is_alive(const json_t *summary)
{
    g_autofree char *boot_id = proc_boot_id();
    return g_strcmp0(boot_id, json_get_text(summary, "boot_id", nullptr)) == 0 &&
           proc_is_alive((pid_t)json_get_int(summary, "pid"),
                         (uint64_t)json_get_int(summary, "start_ticks"));
}

const char *store_outcome(const json_t *summary)
{
    g_autofree char *marker = recovery_marker(json_get_text(summary, "bundle", ""));
    if (access(marker, F_OK) == 0)
        return "recovered";
    return store_process_is_alive(summary) ? "ongoing" : "exited";
}
