/* Submissions and presents. */
#include "agent/queues.h"
#include "agent/operations.h"
#include "agent/sync-objects.h"
#include "agent/vulkan/vulkan.h"

typedef struct {
    StateWriter *writer;
    Word queue;
    AgentRecord *record; /* May be NULL. */
} Submission;

static Submission add_submission(Call *call, StateWriter *writer, Word handle)
{
    /* Submissions from one call site share a history. */
    const OperationInfo info = {.history_key = (call->site.frames[0] ^ call->site.frames[1] * 31) |
                                               1ULL << 63};
    AgentRecord *queue = queue_find_or_add(call, writer, handle, vulkan_device_key(handle));
    return (Submission){writer, handle, submission_add(call, writer, queue, &info)};
}

static void add_wait(Submission submission, VkSemaphore semaphore, uint64_t value)
{
    timeline_add_wait(submission.writer,
                      vulkan_handle(submission.queue, RECORD_TIMELINE, (Word)semaphore),
                      submission.record, value);
}

static void add_signal(Submission submission, VkSemaphore semaphore, uint64_t value)
{
    timeline_add_signal(submission.writer,
                        vulkan_handle(submission.queue, RECORD_TIMELINE, (Word)semaphore),
                        submission.record, value);
}

static void add_fence(Submission submission, VkFence fence)
{
    fence_attach(submission.writer, vulkan_handle(submission.queue, RECORD_FENCE, (Word)fence),
                 submission.record);
}

static void add_timelines(Submission submission, const void *chain, const VkSemaphore *waits,
                          uint32_t wait_count, const VkSemaphore *signals, uint32_t signal_count)
{
    const VkTimelineSemaphoreSubmitInfo *values =
        vulkan_find_in_chain(chain, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    for (uint32_t i = 0; values && values->pWaitSemaphoreValues && i < wait_count &&
                         i < values->waitSemaphoreValueCount;
         i++)
        add_wait(submission, waits[i], values->pWaitSemaphoreValues[i]);
    for (uint32_t i = 0; values && values->pSignalSemaphoreValues && i < signal_count &&
                         i < values->signalSemaphoreValueCount;
         i++)
        add_signal(submission, signals[i], values->pSignalSemaphoreValues[i]);
}

static void add_batch(Submission submission, const void *batches, uint32_t index)
{
    const VkSubmitInfo *batch = (const VkSubmitInfo *)batches + index;
    add_timelines(submission, batch->pNext, batch->pWaitSemaphores, batch->waitSemaphoreCount,
                  batch->pSignalSemaphores, batch->signalSemaphoreCount);
}

static void add_sparse_batch(Submission submission, const void *batches, uint32_t index)
{
    const VkBindSparseInfo *batch = (const VkBindSparseInfo *)batches + index;
    add_timelines(submission, batch->pNext, batch->pWaitSemaphores, batch->waitSemaphoreCount,
                  batch->pSignalSemaphores, batch->signalSemaphoreCount);
}

static void add_batch_2(Submission submission, const void *batches, uint32_t index)
{
    const VkSubmitInfo2 *batch = (const VkSubmitInfo2 *)batches + index;
    for (uint32_t i = 0; i < batch->waitSemaphoreInfoCount; i++)
        add_wait(submission, batch->pWaitSemaphoreInfos[i].semaphore,
                 batch->pWaitSemaphoreInfos[i].value);
    for (uint32_t i = 0; i < batch->signalSemaphoreInfoCount; i++)
        add_signal(submission, batch->pSignalSemaphoreInfos[i].semaphore,
                   batch->pSignalSemaphoreInfos[i].value);
}

/* Recorded first, since the driver may block in the call or finish the work before it returns. */
static VkResult submit(const Hook *hook, Call *call, const Word *arguments,
                       void (*add)(Submission, const void *, uint32_t))
{
    call_site(call);
    {
        WITH_WRITER(writer);
        uint32_t count = (uint32_t)arguments[1];
        Submission submission = add_submission(call, writer, arguments[0]);
        for (uint32_t i = 0; i < count; i++) {
            submission = i == 0 ? submission : add_submission(call, writer, arguments[0]);
            add(submission, (const void *)arguments[2], i);
        }
        add_fence(submission, (VkFence)arguments[3]);
    }
    return vulkan_forward(hook, call, arguments);
}

VkResult vulkan_submit(const Hook *hook, Call *call, const Word *arguments)
{
    return submit(hook, call, arguments, add_batch);
}

VkResult vulkan_submit_2(const Hook *hook, Call *call, const Word *arguments)
{
    return submit(hook, call, arguments, add_batch_2);
}

VkResult vulkan_bind_sparse(const Hook *hook, Call *call, const Word *arguments)
{
    return submit(hook, call, arguments, add_sparse_batch);
}

VkResult vulkan_present(const Hook *hook, Call *call, const Word *arguments)
{
    const VkSwapchainPresentFenceInfoEXT *fences =
        vulkan_find_in_chain(((const VkPresentInfoKHR *)arguments[1])->pNext,
                             VK_STRUCTURE_TYPE_SWAPCHAIN_PRESENT_FENCE_INFO_EXT);
    {
        WITH_WRITER(writer);
        for (uint32_t i = 0; fences && i < fences->swapchainCount; i++)
            add_fence((Submission){writer, arguments[0], nullptr}, fences->pFences[i]);
        writer_count_present(writer);
    }
    return vulkan_forward(hook, call, arguments);
}

static VkResult acquire(const Hook *hook, Call *call, const Word *arguments, VkFence fence)
{
    VkResult result = vulkan_forward(hook, call, arguments);
    if (fence && (result == VK_SUCCESS || result == VK_SUBOPTIMAL_KHR)) {
        WITH_WRITER(writer);
        add_fence((Submission){writer, arguments[0], nullptr}, fence);
    }
    return result;
}

VkResult vulkan_acquire(const Hook *hook, Call *call, const Word *arguments)
{
    return acquire(hook, call, arguments, (VkFence)arguments[4]);
}

VkResult vulkan_acquire_2(const Hook *hook, Call *call, const Word *arguments)
{
    return acquire(hook, call, arguments, ((const VkAcquireNextImageInfoKHR *)arguments[1])->fence);
}

/* With a `handle`, that queue; else each of the device's. */
static VkResult wait_until_idle(const Hook *hook, Call *call, const Word *arguments, Word handle)
{
    const QueueSet queues = {handle, vulkan_device_key(arguments[0])};
    (void)queues_begin_wait(call, queues);
    VkResult result = vulkan_forward(hook, call, arguments);
    if (result == VK_SUCCESS)
        queues_note_idle(queues);
    return result;
}

VkResult vulkan_wait_for_queue(const Hook *hook, Call *call, const Word *arguments)
{
    return wait_until_idle(hook, call, arguments, arguments[0]);
}

VkResult vulkan_wait_for_device(const Hook *hook, Call *call, const Word *arguments)
{
    return wait_until_idle(hook, call, arguments, 0);
}
