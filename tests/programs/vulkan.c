/* Vulkan waits for work that was never submitted. */
#include "test_program.h"

#include <vulkan/vulkan.h>

static VkInstance instance;

static VkDevice open_device(void)
{
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo instance_info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                          .pApplicationInfo = &application,
                                          .enabledExtensionCount = 1,
                                          .ppEnabledExtensionNames =
                                              &(const char *){"VK_EXT_debug_utils"}};
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkPhysicalDeviceVulkan12Features features = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .timelineSemaphore = VK_TRUE};
    VkDeviceCreateInfo device_info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                      .pNext = &features,
                                      .queueCreateInfoCount = 1,
                                      .pQueueCreateInfos = &queue};
    VkPhysicalDevice physical;
    VkDevice device;
    uint32_t count = 1;

    REQUIRE(vkCreateInstance(&instance_info, nullptr, &instance) == VK_SUCCESS);
    REQUIRE(vkEnumeratePhysicalDevices(instance, &count, &physical) >= 0 && count == 1);
    REQUIRE(vkCreateDevice(physical, &device_info, nullptr, &device) == VK_SUCCESS);
    return device;
}

static void wait_for_fence(void)
{
    VkDevice device = open_device();
    VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkFence fence;

    REQUIRE(vkCreateFence(device, &info, nullptr, &fence) == VK_SUCCESS);
    announce_stuck();
    vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX);
    give_up("the fence was signalled");
}

static VkFence create_fence(VkDevice device)
{
    VkFence fence;

    REQUIRE(vkCreateFence(device,
                          &(VkFenceCreateInfo){.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO},
                          nullptr, &fence) == VK_SUCCESS);
    return fence;
}

static void poll_fence(void)
{
    VkDevice device = open_device();
    VkFence fence = create_fence(device);
    VkDebugUtilsObjectNameInfoEXT name = {.sType =
                                              VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                          .objectType = VK_OBJECT_TYPE_FENCE,
                                          .objectHandle = (uint64_t)fence,
                                          .pObjectName = "frame in flight"};
    PFN_vkVoidFunction set_name = vkGetInstanceProcAddr(instance, "vkSetDebugUtilsObjectNameEXT");

    REQUIRE(((PFN_vkSetDebugUtilsObjectNameEXT)set_name)(device, &name) == VK_SUCCESS);
    announce_stuck();
    while (vkGetFenceStatus(device, fence) == VK_NOT_READY)
        sleep_milliseconds(2);
}

static VkSemaphore create_timeline(VkDevice device)
{
    VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
    VkSemaphore timeline;

    REQUIRE(vkCreateSemaphore(device, &info, nullptr, &timeline) == VK_SUCCESS);
    return timeline;
}

/* A value of 0 stands for none. */
static void submit(VkQueue queue, VkSemaphore timeline, uint64_t awaited, uint64_t signalled,
                   VkFence fence)
{
    VkTimelineSemaphoreSubmitInfo values = {.sType =
                                                VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .waitSemaphoreValueCount = awaited > 0,
                                            .pWaitSemaphoreValues = &awaited,
                                            .signalSemaphoreValueCount = signalled > 0,
                                            .pSignalSemaphoreValues = &signalled};
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .pNext = &values,
                         .waitSemaphoreCount = awaited > 0,
                         .pWaitSemaphores = &timeline,
                         .pWaitDstStageMask =
                             &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
                         .signalSemaphoreCount = signalled > 0,
                         .pSignalSemaphores = &timeline};

    REQUIRE(vkQueueSubmit(queue, 1, &info, fence) == VK_SUCCESS);
}

/* Each frame's work waits for the last one's, until one asks for a frame too many. */
static void skip_timeline_value(void)
{
    VkDevice device = open_device();
    VkSemaphore timeline = create_timeline(device);
    VkQueue queue;
    VkFence fence = create_fence(device);

    vkGetDeviceQueue(device, 0, 0, &queue);
    for (uint64_t frame = 0;; frame++) {
        bool is_last = frame == 100;
        if (is_last)
            announce_stuck();
        submit(queue, timeline, frame + is_last, is_last ? 0 : frame + 1, fence);
        REQUIRE(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX) == VK_SUCCESS);
        vkResetFences(device, 1, &fence);
    }
}

/* The first submission waits for a value, and `count` more follow that signal `signalled`. */
static void block_queue(int count, uint64_t signalled)
{
    VkDevice device = open_device();
    VkSemaphore timeline = create_timeline(device);
    VkQueue queue;

    vkGetDeviceQueue(device, 0, 0, &queue);
    submit(queue, timeline, 1, 0, VK_NULL_HANDLE);
    for (int i = 0; i < count; i++)
        submit(queue, timeline, 0, signalled, VK_NULL_HANDLE);
    announce_stuck();
    vkQueueWaitIdle(queue);
    give_up("the queue went idle");
}

/* Each waits for the one before, and the oldest are let go unfinished. The event is never set. */
static void chain_behind_event(void)
{
    VkDevice device = open_device();
    VkSemaphore timeline = create_timeline(device);
    VkCommandBufferAllocateInfo wanted = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandBufferCount = 1};
    VkCommandBuffer commands;
    VkEvent event;
    VkQueue queue;

    vkGetDeviceQueue(device, 0, 0, &queue);
    vkCreateEvent(device, &(VkEventCreateInfo){.sType = VK_STRUCTURE_TYPE_EVENT_CREATE_INFO},
                  nullptr, &event);
    vkCreateCommandPool(
        device, &(VkCommandPoolCreateInfo){.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO},
        nullptr, &wanted.commandPool);
    REQUIRE(vkAllocateCommandBuffers(device, &wanted, &commands) == VK_SUCCESS);
    vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){
                                       .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO});
    vkCmdWaitEvents(commands, 1, &event, VK_PIPELINE_STAGE_HOST_BIT,
                    VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, nullptr, 0, nullptr, 0, nullptr);
    vkEndCommandBuffer(commands);
    vkQueueSubmit(queue, 1,
                  &(VkSubmitInfo){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                  .commandBufferCount = 1,
                                  .pCommandBuffers = &commands},
                  VK_NULL_HANDLE);
    for (uint64_t value = 0; value < 100; value++)
        submit(queue, timeline, value, value + 1, VK_NULL_HANDLE);
    announce_stuck();
    vkQueueWaitIdle(queue);
    give_up("the queue went idle");
}

static void signal_behind_wait(void)
{
    block_queue(1, 1);
}

static void bury_blocked_submission(void)
{
    block_queue(100, 0);
}

static void wait_for_timeline(void)
{
    VkDevice device = open_device();
    VkSemaphore timeline = create_timeline(device);
    VkSemaphoreWaitInfo wait = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores = &timeline,
                                .pValues = &(uint64_t){7}};
    announce_stuck();
    vkWaitSemaphores(device, &wait, UINT64_MAX);
    give_up("the value was reached");
}

const struct scenario scenarios[] = {
    {"unsubmitted-fence", wait_for_fence},      {"unsubmitted-timeline", wait_for_timeline},
    {"skipped-value", skip_timeline_value},     {"signal-behind-wait", signal_behind_wait},
    {"buried", bury_blocked_submission},        {"polled-fence", poll_fence},
    {"chain-behind-event", chain_behind_event}, {nullptr, nullptr},
};
