/* Works out which of glibc's objects a futex is part of, and who owns it. */
#pragma once

#include "lib/procfs/target.h"

/* Sets the wait's kind, address and owner. */
void futex_classify(const Target *target, const ThreadState *state, Wait *wait);
