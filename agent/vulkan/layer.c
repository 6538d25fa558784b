/* The Vulkan loader's layer interface, and the entry points that the layer stands in for. */
#include <stdlib.h>
#include <string.h>

#include "agent/queues.h"
#include "agent/vulkan/vulkan.h"

/* Those that return nothing have a handler that returns success. */
#define HOOKS(X)                                                                                   \
    X(vkCreateFence, vulkan_create_fence)                                                          \
    X(vkDestroyFence, vulkan_destroy_fence)                                                        \
    X(vkResetFences, vulkan_reset_fences)                                                          \
    X(vkGetFenceStatus, vulkan_get_fence_status)                                                   \
    X(vkWaitForFences, vulkan_wait_for_fences)                                                     \
    X(vkImportFenceFdKHR, vulkan_import_fence)                                                     \
    X(vkCreateSemaphore, vulkan_create_semaphore)                                                  \
    X(vkDestroySemaphore, vulkan_destroy_semaphore)                                                \
    X(vkSignalSemaphore, vulkan_signal_semaphore)                                                  \
    X(vkSignalSemaphoreKHR, vulkan_signal_semaphore)                                               \
    X(vkGetSemaphoreCounterValue, vulkan_get_semaphore_value)                                      \
    X(vkGetSemaphoreCounterValueKHR, vulkan_get_semaphore_value)                                   \
    X(vkWaitSemaphores, vulkan_wait_semaphores)                                                    \
    X(vkWaitSemaphoresKHR, vulkan_wait_semaphores)                                                 \
    X(vkImportSemaphoreFdKHR, vulkan_import_semaphore)                                             \
    X(vkSetDebugUtilsObjectNameEXT, vulkan_name_object)                                            \
    X(vkQueueSubmit, vulkan_submit)                                                                \
    X(vkQueueSubmit2, vulkan_submit_2)                                                             \
    X(vkQueueSubmit2KHR, vulkan_submit_2)                                                          \
    X(vkQueueBindSparse, vulkan_bind_sparse)                                                       \
    X(vkQueuePresentKHR, vulkan_present)                                                           \
    X(vkAcquireNextImageKHR, vulkan_acquire)                                                       \
    X(vkAcquireNextImage2KHR, vulkan_acquire_2)                                                    \
    X(vkQueueWaitIdle, vulkan_wait_for_queue)                                                      \
    X(vkDeviceWaitIdle, vulkan_wait_for_device)                                                    \
    X(vkWaitForPresentKHR, vulkan_block)                                                           \
    X(vkGetQueryPoolResults, vulkan_forward)                                                       \
    X(vkAllocateMemory, vulkan_forward)                                                            \
    X(vkMapMemory, vulkan_forward)                                                                 \
    X(vkCreateShaderModule, vulkan_forward)                                                        \
    X(vkCreateComputePipelines, vulkan_forward)                                                    \
    X(vkCreateGraphicsPipelines, vulkan_forward)                                                   \
    X(vkCreateSwapchainKHR, vulkan_forward)                                                        \
    X(vkDestroyDevice, destroy_device)

#define NUMBER_HOOK(function, handler) HOOK_##function,
enum {
    HOOKS(NUMBER_HOOK) HOOK_COUNT
};

/* The way down for one instance or device. Entries are reused but never freed, so that finding one
 * takes no lock. */
typedef struct Chain {
    uint64_t key; /* 0 while it is unused. */
    struct Chain *next;
    VkInstance instance;
    PFN_vkGetInstanceProcAddr get_instance_function;
    PFN_vkGetDeviceProcAddr get_device_function;
    PFN_vkDestroyInstance destroy_instance;
    PFN_vkGetPhysicalDeviceProperties get_properties;
    WordFunction functions[HOOK_COUNT];
} Chain;

enum {
    CLAIMED = 1
};

static Chain *chains;

uint64_t vulkan_device_key(Word dispatchable)
{
    /* The loader puts its dispatch table first in each such object. */
    return *(const uintptr_t *)dispatchable;
}

uint64_t vulkan_handle(Word device, RecordKind kind, Word object)
{
    return object ? object ^ ((vulkan_device_key(device) + kind) * 0x9e3779b97f4a7c15) : 0;
}

static Chain *chain_of(Word dispatchable)
{
    Chain *chain = __atomic_load_n(&chains, __ATOMIC_ACQUIRE);
    while (chain &&
           __atomic_load_n(&chain->key, __ATOMIC_ACQUIRE) != vulkan_device_key(dispatchable))
        chain = chain->next;
    return chain;
}

static Chain *claim_chain(void)
{
    for (Chain *chain = __atomic_load_n(&chains, __ATOMIC_ACQUIRE); chain; chain = chain->next)
        if (__sync_bool_compare_and_swap(&chain->key, 0, CLAIMED))
            return chain;
    Chain *chain = calloc(1, sizeof(*chain));
    if (!chain)
        return nullptr;
    chain->key = CLAIMED;
    do
        chain->next = __atomic_load_n(&chains, __ATOMIC_ACQUIRE);
    while (!__sync_bool_compare_and_swap(&chains, chain->next, chain));
    return chain;
}

static void set_key(Chain *chain, uint64_t key)
{
    __atomic_store_n(&chain->key, key, __ATOMIC_RELEASE);
}

VkResult vulkan_forward(const Hook *hook, Call *, const Word *arguments)
{
    return (VkResult)call_with_words(chain_of(arguments[0])->functions[hook->index], arguments);
}

VkResult vulkan_block(const Hook *hook, Call *call, const Word *arguments)
{
    call_block(call, nullptr, 0);
    return vulkan_forward(hook, call, arguments);
}

const void *vulkan_find_in_chain(const void *chain, VkStructureType type)
{
    const VkBaseInStructure *link = chain;
    while (link && link->sType != type)
        link = link->pNext;
    return link;
}

static VkResult destroy_device(const Hook *hook, Call *, const Word *arguments)
{
    if (!arguments[0])
        return VK_SUCCESS;
    Chain *chain = chain_of(arguments[0]);
    WordFunction destroy = chain->functions[hook->index];
    queues_destroy((QueueSet){.device = chain->key});
    set_key(chain, 0);
    call_with_words(destroy, arguments);
    return VK_SUCCESS;
}

static const char *error_name(VkResult result)
{
#define NAMED(error)                                                                               \
    case error:                                                                                    \
        return #error
    switch (result) {
        NAMED(VK_ERROR_OUT_OF_HOST_MEMORY);
        NAMED(VK_ERROR_OUT_OF_DEVICE_MEMORY);
        NAMED(VK_ERROR_INITIALIZATION_FAILED);
        NAMED(VK_ERROR_DEVICE_LOST);
        NAMED(VK_ERROR_MEMORY_MAP_FAILED);
        NAMED(VK_ERROR_LAYER_NOT_PRESENT);
        NAMED(VK_ERROR_EXTENSION_NOT_PRESENT);
        NAMED(VK_ERROR_FEATURE_NOT_PRESENT);
        NAMED(VK_ERROR_INCOMPATIBLE_DRIVER);
        NAMED(VK_ERROR_TOO_MANY_OBJECTS);
        NAMED(VK_ERROR_SURFACE_LOST_KHR);
        NAMED(VK_ERROR_NATIVE_WINDOW_IN_USE_KHR);
        NAMED(VK_ERROR_OUT_OF_DATE_KHR);
    default:
        return result < 0 ? "an error" : nullptr;
    }
}

static VkResult leave(Call *call, VkResult result)
{
    call_leave(call, result, error_name(result));
    return result;
}

#define DEFINE_STAND_IN(function, handler)                                                         \
    static Word stand_in_##function(WORD_PARAMETERS)                                               \
    {                                                                                              \
        static const Hook hook = {{#function}, HOOK_##function, handler};                          \
        Call call;                                                                                 \
        call_enter(&call, &hook.name);                                                             \
        return (Word)leave(&call, handler(&hook, &call, WORDS));                                   \
    }
HOOKS(DEFINE_STAND_IN)

#define LIST_STAND_IN(function, handler) {#function, stand_in_##function},
static const struct {
    const char *name;
    WordFunction function;
} stand_ins[HOOK_COUNT] = {HOOKS(LIST_STAND_IN)};

/* The loader's link to the next layer. Those for instances and devices start alike. */
static void *find_link(const void *chain, VkStructureType type)
{
    const VkLayerInstanceCreateInfo *info = vulkan_find_in_chain(chain, type);
    while (info && info->function != VK_LAYER_LINK_INFO)
        info = vulkan_find_in_chain(info->pNext, type);
    return (void *)info;
}

static VKAPI_ATTR VkResult create_instance(const VkInstanceCreateInfo *info,
                                           const VkAllocationCallbacks *allocator,
                                           VkInstance *instance)
{
    static const AgentName name = {"vkCreateInstance"};
    VkLayerInstanceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    Chain *chain = link ? claim_chain() : nullptr;
    if (!chain)
        return VK_ERROR_INITIALIZATION_FAILED;
    PFN_vkGetInstanceProcAddr get = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;

    Call call;
    call_enter(&call, &name);
    VkResult result = ((PFN_vkCreateInstance)get(nullptr, name.text))(info, allocator, instance);
    if (result == VK_SUCCESS) {
        chain->instance = *instance;
        chain->get_instance_function = get;
        chain->destroy_instance = (PFN_vkDestroyInstance)get(*instance, "vkDestroyInstance");
        chain->get_properties =
            (PFN_vkGetPhysicalDeviceProperties)get(*instance, "vkGetPhysicalDeviceProperties");
    }
    set_key(chain, result == VK_SUCCESS ? vulkan_device_key((Word)*instance) : 0);
    return leave(&call, result);
}

static VKAPI_ATTR void destroy_instance(VkInstance instance, const VkAllocationCallbacks *allocator)
{
    Chain *chain = chain_of((Word)instance);
    PFN_vkDestroyInstance destroy = chain->destroy_instance;
    set_key(chain, 0);
    destroy(instance, allocator);
}

/* It takes a device but is in an instance's extension, so a loader may ask for it either way. */
#define NAMING stand_ins[HOOK_vkSetDebugUtilsObjectNameEXT]

static VKAPI_ATTR VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                                         const VkAllocationCallbacks *allocator, VkDevice *device)
{
    static const AgentName name = {"vkCreateDevice"};
    VkLayerDeviceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    const Chain *parent = chain_of((Word)physical);
    Chain *chain = link && parent ? claim_chain() : nullptr;
    if (!chain)
        return VK_ERROR_INITIALIZATION_FAILED;
    const VkLayerDeviceLink *next = link->u.pLayerInfo;
    link->u.pLayerInfo = next->pNext;
    chain->get_device_function = next->pfnNextGetDeviceProcAddr;

    VkPhysicalDeviceProperties properties;
    parent->get_properties(physical, &properties);
    writer_add_device("Vulkan", "", properties.deviceName);
    Call call;
    call_enter(&call, &name);
    VkResult result = ((PFN_vkCreateDevice)next->pfnNextGetInstanceProcAddr(
        parent->instance, name.text))(physical, info, allocator, device);
    for (size_t i = 0; result == VK_SUCCESS && i < HOOK_COUNT; i++)
        chain->functions[i] = (WordFunction)chain->get_device_function(*device, stand_ins[i].name);
    WordFunction *naming = &chain->functions[HOOK_vkSetDebugUtilsObjectNameEXT];
    if (result == VK_SUCCESS && !*naming)
        *naming = (WordFunction)parent->get_instance_function(parent->instance, NAMING.name);
    set_key(chain, result == VK_SUCCESS ? vulkan_device_key((Word)*device) : 0);
    return leave(&call, result);
}

static VKAPI_ATTR PFN_vkVoidFunction get_device_function(VkDevice device, const char *name)
{
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)get_device_function;
    const Chain *chain = chain_of((Word)device);
    for (size_t i = 0; i < HOOK_COUNT; i++)
        if (chain->functions[i] && strcmp(name, stand_ins[i].name) == 0)
            return (PFN_vkVoidFunction)stand_ins[i].function;
    return chain->get_device_function(device, name);
}

static VKAPI_ATTR PFN_vkVoidFunction get_instance_function(VkInstance instance, const char *name)
{
    const struct {
        const char *name;
        PFN_vkVoidFunction function;
    } own[] = {
        {"vkGetInstanceProcAddr", (PFN_vkVoidFunction)get_instance_function},
        {"vkGetDeviceProcAddr", (PFN_vkVoidFunction)get_device_function},
        {"vkCreateInstance", (PFN_vkVoidFunction)create_instance},
        {"vkDestroyInstance", (PFN_vkVoidFunction)destroy_instance},
        {"vkCreateDevice", (PFN_vkVoidFunction)create_device},
    };
    for (size_t i = 0; i < sizeof(own) / sizeof(*own); i++)
        if (strcmp(name, own[i].name) == 0)
            return own[i].function;
    const Chain *chain = instance ? chain_of((Word)instance) : nullptr;
    PFN_vkVoidFunction below = chain ? chain->get_instance_function(instance, name) : nullptr;
    return below && strcmp(name, NAMING.name) == 0 ? (PFN_vkVoidFunction)NAMING.function : below;
}

EXPORTED VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct)
{
    if (pVersionStruct->loaderLayerInterfaceVersion < 2)
        return VK_ERROR_INITIALIZATION_FAILED;
    pVersionStruct->loaderLayerInterfaceVersion = 2;
    pVersionStruct->pfnGetInstanceProcAddr = get_instance_function;
    pVersionStruct->pfnGetDeviceProcAddr = get_device_function;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = nullptr;
    return VK_SUCCESS;
}
