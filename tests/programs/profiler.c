/* A preloaded tool that holds its own lock across the calls that it traces, and at exit. */
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t trace_lock = PTHREAD_MUTEX_INITIALIZER;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int pthread_join(pthread_t thread, void **result)
{
    typeof(pthread_join) *next = dlsym(RTLD_NEXT, __func__);

    pthread_mutex_lock(&trace_lock);
    int error = next(thread, result);
    pthread_mutex_unlock(&trace_lock);
    return error;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int fdatasync(int file)
{
    typeof(fdatasync) *next = dlsym(RTLD_NEXT, __func__);

    pthread_mutex_lock(&trace_lock);
    int status = next(file);
    pthread_mutex_unlock(&trace_lock);
    return status;
}

__attribute__((destructor)) static void flush_trace(void)
{
    pthread_mutex_lock(&trace_lock);
    pthread_mutex_unlock(&trace_lock);
}
