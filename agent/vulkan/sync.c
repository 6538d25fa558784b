/* Fences and timeline semaphores. */
#include "agent/objects.h"
#include "agent/sync-objects.h"
#include "agent/vulkan/vulkan.h"

static uint64_t get_fence_handle(const Word *arguments, VkFence fence)
{
    return vulkan_handle(arguments[0], RECORD_FENCE, (Word)fence);
}

static uint64_t get_timeline_handle(const Word *arguments, VkSemaphore semaphore)
{
    return vulkan_handle(arguments[0], RECORD_TIMELINE, (Word)semaphore);
}

static uint32_t get_wait_flags(uint64_t timeout_ns, bool waits_for_all)
{
    return (timeout_ns < UINT64_C(86400) * 1000000000 ? CALL_HAS_TIMEOUT : 0) |
           (waits_for_all ? 0 : CALL_WAITS_FOR_ANY);
}

static VkResult destroy_object(const Hook *hook, Call *call, const Word *arguments, RecordKind kind)
{
    object_destroy(vulkan_handle(arguments[0], kind, arguments[1]));
    (void)vulkan_forward(hook, call, arguments);
    return VK_SUCCESS;
}

VkResult vulkan_create_fence(const Hook *hook, Call *call, const Word *arguments)
{
    const VkFenceCreateInfo *info = (const void *)arguments[1];
    bool is_exported =
        vulkan_find_in_chain(info->pNext, VK_STRUCTURE_TYPE_EXPORT_FENCE_CREATE_INFO);
    VkResult result = vulkan_forward(hook, call, arguments);
    if (result == VK_SUCCESS)
        fence_create(call, get_fence_handle(arguments, *(const VkFence *)arguments[3]),
                     (info->flags & VK_FENCE_CREATE_SIGNALED_BIT ? FLAG_SIGNALLED : 0) |
                         (is_exported ? FLAG_EXTERNAL : 0));
    return result;
}

VkResult vulkan_destroy_fence(const Hook *hook, Call *call, const Word *arguments)
{
    return destroy_object(hook, call, arguments, RECORD_FENCE);
}

VkResult vulkan_import_fence(const Hook *hook, Call *call, const Word *arguments)
{
    const VkImportFenceFdInfoKHR *info = (const void *)arguments[1];
    sync_object_mark_external(get_fence_handle(arguments, info->fence));
    return vulkan_forward(hook, call, arguments);
}

static void update_fences(const Word *arguments, uint32_t count, const VkFence *fences,
                          void (*update)(StateWriter *, uint64_t))
{
    WITH_WRITER(writer);
    for (uint32_t i = 0; i < count; i++)
        update(writer, get_fence_handle(arguments, fences[i]));
}

VkResult vulkan_reset_fences(const Hook *hook, Call *call, const Word *arguments)
{
    update_fences(arguments, (uint32_t)arguments[1], (const VkFence *)arguments[2], fence_reset);
    return vulkan_forward(hook, call, arguments);
}

VkResult vulkan_get_fence_status(const Hook *hook, Call *call, const Word *arguments)
{
    VkResult result = vulkan_forward(hook, call, arguments);
    if (result == VK_SUCCESS)
        update_fences(arguments, 1, &(VkFence){(VkFence)arguments[1]}, fence_note_signalled);
    call_note_poll(
        call, result == VK_NOT_READY ? vulkan_handle(arguments[0], RECORD_FENCE, arguments[1]) : 0);
    return result;
}

/* `values` is NULL for fences. */
static void begin_wait(Call *call, const Word *arguments, uint32_t count, const void *objects,
                       const uint64_t *values, uint32_t flags)
{
    RecordKind kind = values ? RECORD_TIMELINE : RECORD_FENCE;
    HostWait wait = {};
    WITH_WRITER(writer);
    for (uint32_t i = 0; i < count; i++)
        host_wait_add(writer, &wait, vulkan_handle(arguments[0], kind, ((const Word *)objects)[i]),
                      values ? values[i] : 0);
    host_wait_begin(call, writer, &wait, flags);
}

VkResult vulkan_wait_for_fences(const Hook *hook, Call *call, const Word *arguments)
{
    uint32_t count = (uint32_t)arguments[1];
    const VkFence *fences = (const VkFence *)arguments[2];
    bool waits_for_all = (VkBool32)arguments[3] || count == 1;
    begin_wait(call, arguments, count, fences, nullptr,
               get_wait_flags(arguments[4], waits_for_all));
    VkResult result = vulkan_forward(hook, call, arguments);
    if (result == VK_SUCCESS && waits_for_all)
        update_fences(arguments, count, fences, fence_note_signalled);
    return result;
}

VkResult vulkan_create_semaphore(const Hook *hook, Call *call, const Word *arguments)
{
    const void *chain = ((const VkSemaphoreCreateInfo *)arguments[1])->pNext;
    const VkSemaphoreTypeCreateInfo *type =
        vulkan_find_in_chain(chain, VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
    bool is_exported = vulkan_find_in_chain(chain, VK_STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO);
    VkResult result = vulkan_forward(hook, call, arguments);
    if (result == VK_SUCCESS && type && type->semaphoreType == VK_SEMAPHORE_TYPE_TIMELINE)
        timeline_create(call, get_timeline_handle(arguments, *(const VkSemaphore *)arguments[3]),
                        is_exported ? FLAG_EXTERNAL : 0, type->initialValue);
    return result;
}

VkResult vulkan_destroy_semaphore(const Hook *hook, Call *call, const Word *arguments)
{
    return destroy_object(hook, call, arguments, RECORD_TIMELINE);
}

VkResult vulkan_import_semaphore(const Hook *hook, Call *call, const Word *arguments)
{
    const VkImportSemaphoreFdInfoKHR *info = (const void *)arguments[1];
    sync_object_mark_external(get_timeline_handle(arguments, info->semaphore));
    return vulkan_forward(hook, call, arguments);
}

VkResult vulkan_signal_semaphore(const Hook *hook, Call *call, const Word *arguments)
{
    const VkSemaphoreSignalInfo *info = (const void *)arguments[1];
    timeline_note_value(get_timeline_handle(arguments, info->semaphore), info->value);
    return vulkan_forward(hook, call, arguments);
}

VkResult vulkan_get_semaphore_value(const Hook *hook, Call *call, const Word *arguments)
{
    VkResult result = vulkan_forward(hook, call, arguments);
    if (result == VK_SUCCESS)
        timeline_note_value(get_timeline_handle(arguments, (VkSemaphore)arguments[1]),
                            *(const uint64_t *)arguments[2]);
    return result;
}

VkResult vulkan_wait_semaphores(const Hook *hook, Call *call, const Word *arguments)
{
    const VkSemaphoreWaitInfo *info = (const void *)arguments[1];
    bool waits_for_all = !(info->flags & VK_SEMAPHORE_WAIT_ANY_BIT) || info->semaphoreCount == 1;
    begin_wait(call, arguments, info->semaphoreCount, info->pSemaphores, info->pValues,
               get_wait_flags(arguments[2], waits_for_all));
    VkResult result = vulkan_forward(hook, call, arguments);
    for (uint32_t i = 0; result == VK_SUCCESS && waits_for_all && i < info->semaphoreCount; i++)
        timeline_note_value(get_timeline_handle(arguments, info->pSemaphores[i]), info->pValues[i]);
    return result;
}

VkResult vulkan_name_object(const Hook *hook, Call *call, const Word *arguments)
{
    const VkDebugUtilsObjectNameInfoEXT *info = (const void *)arguments[1];
    bool is_fence = info->objectType == VK_OBJECT_TYPE_FENCE;
    if (is_fence || info->objectType == VK_OBJECT_TYPE_SEMAPHORE)
        object_set_name(vulkan_handle(arguments[0], is_fence ? RECORD_FENCE : RECORD_TIMELINE,
                                      info->objectHandle),
                        info->pObjectName ?: "");
    return vulkan_forward(hook, call, arguments);
}
