/* hangwatch-query: the disposable process that starts GPU drivers in order to list their devices.
 */
#include <fcntl.h>
#include <stdlib.h>

#include "helpers/query/query.h"
#include "lib/base/error.h"

int main(int argc, char **argv)
{
    if (argc < 2) {
        complain("this program is run by hangwatch; try 'hangwatch doctor'");
        return EXIT_MISUSE;
    }
    /* Drivers print what they like. */
    int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    (void)dup2(STDERR_FILENO, STDOUT_FILENO);
    const json_t *answer = argc > 2 ? query_nvml((pid_t)strtol(argv[2], nullptr, 10))
                           : g_str_equal(argv[1], "OpenCL") ? query_opencl()
                                                            : query_vulkan();
    /* Their finalisers are one more place to hang. */
    _exit(json_dumpfd(answer, output, 0) < 0);
}
