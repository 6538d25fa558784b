/* Once stripped, this library has a nameless function right behind an exported one. */
#include "test_program.h"

#if __has_attribute(no_reorder)
#define IN_ORDER __attribute__((no_reorder))
#else
#define IN_ORDER
#endif

static volatile unsigned returns;

void exported_neighbour(void);
void plugin_call(void (*callback)(void));

IN_ORDER void exported_neighbour(void)
{
    returns = 0;
}

static IN_ORDER OWN_FRAME void plugin_private(void (*callback)(void))
{
    callback();
    returns++;
}

void plugin_call(void (*callback)(void))
{
    plugin_private(callback);
    returns++;
}
