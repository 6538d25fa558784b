/* Tells when a GPU runtime's thread is running the program's own code. */
#pragma once

#include "lib/model/snapshot.h"

/* The program's function that a runtime's thread has called; else NULL. */
const CodeLocation *callbacks_find(const Thread *helper);
