/* A native library for Python to call, which calls back. */
#include "test_program.h"

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

OWN_FRAME void with_cache_locked(void (*callback)(void))
{
    pthread_mutex_lock(&cache_lock);
    callback();
    pthread_mutex_unlock(&cache_lock);
}

void read_cache(void)
{
    pthread_mutex_lock(&cache_lock);
    pthread_mutex_unlock(&cache_lock);
}
