#include "helpers/capture/archiving.h"

#include <sys/stat.h>

#include "lib/base/error.h"
#include "report/bundle-members.h"
#include "report/bundle.h"

#define NAME_PATTERN "^[\\w+:@-][\\w.+:@-]{0,99}(/[\\w+:@-][\\w.+:@-]{0,99}){0,4}\\z"

static constexpr off_t MAX_MEMBERS_SIZE = 1 << 30;
static constexpr size_t MAX_MEMBER_COUNT = 4096;

static GVariant *read_members(int fd)
{
    struct stat file;
    if (fstat(fd, &file) < 0 || file.st_size > MAX_MEMBERS_SIZE)
        return nullptr;
    g_autofree char *bytes = g_malloc((size_t)file.st_size);
    if (pread(fd, bytes, (size_t)file.st_size, 0) != file.st_size)
        return nullptr;
    char *data = g_steal_pointer(&bytes);
    return g_variant_new_from_data(MEMBERS_TYPE, data, (gsize)file.st_size, FALSE, g_free, data);
}

/* `dump` prints the text as it is. */
static bool has_control_character(const guchar *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        bool is_c1 = i > 0 && text[i - 1] == 0xc2 && text[i] >= 0x80 && text[i] < 0xa0;
        if ((g_ascii_iscntrl(text[i]) && text[i] != '\n') || is_c1)
            return true;
    }
    return false;
}

static bool is_valid_member(size_t index, const char *name, const char *bytes, size_t size,
                            pid_t pid)
{
    static GRegex *name_regex;
    name_regex = name_regex ?: g_regex_new(NAME_PATTERN, G_REGEX_RAW, 0, nullptr);
    if (index == 0) {
        g_autoptr(json_t) summary = json_loadb(bytes, size, 0, nullptr);
        return g_str_equal(name, BUNDLE_SUMMARY) && json_get_int(summary, "pid") == pid;
    }
    return g_regex_match(name_regex, name, 0, nullptr) &&
           !(g_str_equal(name, BUNDLE_TEXT) && has_control_character((const guchar *)bytes, size));
}

static void begin_core(void *writer, uint64_t size)
{
    bundle_writer_begin(writer, BUNDLE_CORE, size);
}

static void append_core(void *writer, const char *bytes, size_t size)
{
    bundle_writer_append(writer, bytes, size);
}

bool archiving_make_bundle(int fd, pid_t pid, const Core *core, GError **error)
{
    g_autoptr(GVariant) members = read_members(fd);
    size_t count = members ? g_variant_n_children(members) : 0;
    if (ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot pack the bundle");
    BundleWriter *writer = bundle_writer_new(fd);
    bool is_valid = count > 0 && count <= MAX_MEMBER_COUNT;
    for (size_t i = 0; is_valid && i < count; i++) {
        const char *name;
        g_autoptr(GVariant) contents = nullptr;
        gsize size;
        g_variant_get_child(members, i, "(&s@ay)", &name, &contents);
        const char *bytes = g_variant_get_fixed_array(contents, &size, 1);
        if ((is_valid = is_valid_member(i, name, bytes, size, pid))) {
            bundle_writer_begin(writer, name, size);
            bundle_writer_append(writer, bytes, size);
        }
    }
    /* Last, so that no reader has to unpack it. */
    if (is_valid && core)
        core_write(core, &(CoreSink){begin_core, append_core, writer});
    if (!bundle_writer_finish(writer, error))
        return false;
    return is_valid || fail(error, "the analysis of pid %d gave an invalid bundle", pid);
}
