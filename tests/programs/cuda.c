/* A client of the stand-in CUDA runtime, whose path is the argument. */
#include "test_program.h"

#include <stddef.h>

static OWN_FRAME void train(void)
{
    int (*initialise)(unsigned) = load_symbol(scenario_argument(), "cuInit");
    int (*synchronise)(void) = load_symbol(scenario_argument(), "cuCtxSynchronize");

    REQUIRE(initialise(0) == 0);
    announce_stuck();
    synchronise();
    give_up("the work finished");
}

const struct scenario scenarios[] = {
    {"synchronise", train},
    {nullptr, nullptr},
};
