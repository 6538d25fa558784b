/* hangwatch-capture: the disposable process that touches a hung one. */
#include "helpers/capture/worker.h"

int main(void)
{
    return capture_serve();
}
