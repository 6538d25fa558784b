/* A config file either loads, with values in range, or is refused with a reason. */

#include <sys/mman.h>

#include "lib/base/error.h"
#include "lib/config/config.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_fd int fd = memfd_create("config", MFD_CLOEXEC);
    g_assert_cmpint(write(fd, data, size), ==, (ssize_t)size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(GError) error = nullptr;
    g_autoptr(Config) config = config_load(path, &error);
    g_assert_true(!config != !error);
    for (int i = 0; config && i < TIMEOUT_CLASS_COUNT; i++)
        g_assert_cmpfloat(config_thresholds(config, "blender")->timeouts[i], >=, 0.25);
    return 0;
}
