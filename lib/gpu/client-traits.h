/* What makes a process a GPU client in its own right. */
#pragma once

#include "lib/model/gpu.h"
#include "lib/model/maps.h"

/* Can block behind a hung process. `maps` may be NULL. */
ClientTraits *client_traits_read(pid_t tid, const Maps *maps, const GArray *descriptors);
bool client_traits_make_client(const ClientTraits *traits);
