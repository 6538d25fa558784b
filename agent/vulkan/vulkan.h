/* What the parts of the Vulkan layer share. */
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

#include "agent/calls.h"

typedef struct Hook Hook;
/* Calls the driver, and records what came of it. */
typedef VkResult (*Handler)(const Hook *hook, Call *call, const Word *arguments);

struct Hook {
    AgentName name;
    size_t index;
    Handler handler;
};

VkResult vulkan_forward(const Hook *hook, Call *call, const Word *arguments);
/* For a call that can block on what the layer does not follow. */
VkResult vulkan_block(const Hook *hook, Call *call, const Word *arguments);
/* The structure of this type in a chain; may be NULL. */
const void *vulkan_find_in_chain(const void *chain, VkStructureType type);
/* The same for a device and its queues. */
uint64_t vulkan_device_key(Word dispatchable);
/* Handles of these objects need not be unique across devices or types. */
uint64_t vulkan_handle(Word device, RecordKind kind, Word object);

/* Fences and semaphores. */
VkResult vulkan_create_fence(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_destroy_fence(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_reset_fences(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_get_fence_status(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_wait_for_fences(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_import_fence(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_create_semaphore(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_destroy_semaphore(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_signal_semaphore(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_get_semaphore_value(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_wait_semaphores(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_import_semaphore(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_name_object(const Hook *hook, Call *call, const Word *arguments);

/* Queues. */
VkResult vulkan_submit(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_submit_2(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_bind_sparse(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_present(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_acquire(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_acquire_2(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_wait_for_queue(const Hook *hook, Call *call, const Word *arguments);
VkResult vulkan_wait_for_device(const Hook *hook, Call *call, const Word *arguments);
