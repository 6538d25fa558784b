#include "lib/model/frames.h"

void stack_clear(Stack *stack)
{
    g_clear_pointer(&stack->memory, g_bytes_unref);
    g_clear_pointer(&stack->runtime_frames, g_array_unref);
    g_clear_pointer(&stack->frames, g_array_unref);
}
