#include "lib/gpu/ioctls.h"

#include <math.h>
#include <sys/ioctl.h>

/* From the kernel's include/uapi, and NVIDIA's nv_escape.h. Drivers reuse each other's numbers. */
static const GpuIoctl ioctls[] = {
    {nullptr, 'd', 0x09, "DRM_IOCTL_GEM_CLOSE", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0x1e, "DRM_IOCTL_SET_MASTER", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0x1f, "DRM_IOCTL_DROP_MASTER", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0x2d, "DRM_IOCTL_PRIME_HANDLE_TO_FD", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0x2e, "DRM_IOCTL_PRIME_FD_TO_HANDLE", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xa0, "DRM_IOCTL_MODE_GETRESOURCES", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xa1, "DRM_IOCTL_MODE_GETCRTC", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xa2, "DRM_IOCTL_MODE_SETCRTC", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xa3, "DRM_IOCTL_MODE_CURSOR", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xa5, "DRM_IOCTL_MODE_SETGAMMA", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xa6, "DRM_IOCTL_MODE_GETENCODER", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xa7, "DRM_IOCTL_MODE_GETCONNECTOR", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xab, "DRM_IOCTL_MODE_SETPROPERTY", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xaf, "DRM_IOCTL_MODE_RMFB", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xb0, "DRM_IOCTL_MODE_PAGE_FLIP", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xb1, "DRM_IOCTL_MODE_DIRTYFB", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xb2, "DRM_IOCTL_MODE_CREATE_DUMB", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xb6, "DRM_IOCTL_MODE_GETPLANE", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xb7, "DRM_IOCTL_MODE_SETPLANE", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xb8, "DRM_IOCTL_MODE_ADDFB2", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xb9, "DRM_IOCTL_MODE_OBJ_GETPROPERTIES", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xba, "DRM_IOCTL_MODE_OBJ_SETPROPERTY", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xbb, "DRM_IOCTL_MODE_CURSOR2", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0xbc, "DRM_IOCTL_MODE_ATOMIC", false, TIMEOUT_NONE, 0},
    {nullptr, 'd', 0x3a, "DRM_IOCTL_WAIT_VBLANK", true, TIMEOUT_FIXED, 3},
    {nullptr, 'd', 0xc3, "DRM_IOCTL_SYNCOBJ_WAIT", true, TIMEOUT_DEADLINE_NS, 8},
    {nullptr, 'd', 0xca, "DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT", true, TIMEOUT_DEADLINE_NS, 16},
    {nullptr, 'b', 0x00, "DMA_BUF_IOCTL_SYNC", true, TIMEOUT_NONE, 0},
    {"amdgpu", 'd', 0x40, "DRM_IOCTL_AMDGPU_GEM_CREATE", false, TIMEOUT_NONE, 0},
    {"amdgpu", 'd', 0x44, "DRM_IOCTL_AMDGPU_CS", false, TIMEOUT_NONE, 0},
    {"amdgpu", 'd', 0x47, "DRM_IOCTL_AMDGPU_GEM_WAIT_IDLE", true, TIMEOUT_DEADLINE_NS, 8},
    {"amdgpu", 'd', 0x48, "DRM_IOCTL_AMDGPU_GEM_VA", false, TIMEOUT_NONE, 0},
    {"amdgpu", 'd', 0x49, "DRM_IOCTL_AMDGPU_WAIT_CS", true, TIMEOUT_DEADLINE_NS, 8},
    {"amdgpu", 'd', 0x52, "DRM_IOCTL_AMDGPU_WAIT_FENCES", true, TIMEOUT_DEADLINE_NS, 16},
    {"amdgpu", 'K', 0x0c, "AMDKFD_IOC_WAIT_EVENTS", true, TIMEOUT_LEFT_MS, 16},
    {"i915", 'd', 0x58, "DRM_IOCTL_I915_GEM_THROTTLE", true, TIMEOUT_NONE, 0},
    {"i915", 'd', 0x5f, "DRM_IOCTL_I915_GEM_SET_DOMAIN", true, TIMEOUT_NONE, 0},
    {"i915", 'd', 0x69, "DRM_IOCTL_I915_GEM_EXECBUFFER2", false, TIMEOUT_NONE, 0},
    {"i915", 'd', 0x6c, "DRM_IOCTL_I915_GEM_WAIT", true, TIMEOUT_LEFT_NS, 8},
    {"xe", 'd', 0x49, "DRM_IOCTL_XE_EXEC", false, TIMEOUT_NONE, 0},
    {"xe", 'd', 0x4a, "DRM_IOCTL_XE_WAIT_USER_FENCE", true, TIMEOUT_LEFT_NS, 40},
    {"nouveau", 'd', 0x52, "DRM_IOCTL_NOUVEAU_EXEC", false, TIMEOUT_NONE, 0},
    {"nouveau", 'd', 0x81, "DRM_IOCTL_NOUVEAU_GEM_PUSHBUF", false, TIMEOUT_NONE, 0},
    {"nouveau", 'd', 0x82, "DRM_IOCTL_NOUVEAU_GEM_CPU_PREP", true, TIMEOUT_FIXED, 30},
    {"msm", 'd', 0x44, "DRM_IOCTL_MSM_GEM_CPU_PREP", true, TIMEOUT_DEADLINE_PAIR, 8},
    {"msm", 'd', 0x46, "DRM_IOCTL_MSM_GEM_SUBMIT", false, TIMEOUT_NONE, 0},
    {"msm", 'd', 0x47, "DRM_IOCTL_MSM_WAIT_FENCE", true, TIMEOUT_DEADLINE_PAIR, 8},
    {"virtio_gpu", 'd', 0x42, "DRM_IOCTL_VIRTGPU_EXECBUFFER", false, TIMEOUT_NONE, 0},
    {"virtio_gpu", 'd', 0x48, "DRM_IOCTL_VIRTGPU_WAIT", true, TIMEOUT_FIXED, 15},
    {"nvidia", 'F', 0x29, "NV_ESC_RM_FREE", false, TIMEOUT_NONE, 0},
    {"nvidia", 'F', 0x2a, "NV_ESC_RM_CONTROL", false, TIMEOUT_NONE, 0},
    {"nvidia", 'F', 0x2b, "NV_ESC_RM_ALLOC", false, TIMEOUT_NONE, 0},
    {"nvidia", 'F', 0x41, "NV_ESC_RM_IDLE_CHANNELS", true, TIMEOUT_NONE, 0},
    {"nvidia", 'm', 0x00, "NVKMS_IOCTL_CMD", false, TIMEOUT_NONE, 0},
};

const GpuIoctl *gpu_ioctl_find(const char *driver, uint32_t request)
{
    for (const GpuIoctl *ioctl = ioctls; ioctl < ioctls + G_N_ELEMENTS(ioctls); ioctl++)
        if (ioctl->type == _IOC_TYPE(request) && ioctl->number == _IOC_NR(request) &&
            (!ioctl->driver || g_strcmp0(ioctl->driver, driver) == 0))
            return ioctl;
    return nullptr;
}

/* From struct drm_xe_wait_user_fence. */
enum {
    XE_FLAGS_OFFSET = 18,
    XE_FLAG_ABSTIME = 1 << 0,
};

static const GpuIoctl xe_absolute_wait = {
    "xe", 'd', 0x4a, "DRM_IOCTL_XE_WAIT_USER_FENCE", true, TIMEOUT_DEADLINE_NS, 40};

unsigned gpu_ioctl_get_flags_offset(const GpuIoctl *ioctl)
{
    return g_str_equal(ioctl->name, xe_absolute_wait.name) ? XE_FLAGS_OFFSET : 0;
}

const GpuIoctl *gpu_ioctl_apply_flags(const GpuIoctl *ioctl, uint16_t flags)
{
    return gpu_ioctl_get_flags_offset(ioctl) && flags & XE_FLAG_ABSTIME ? &xe_absolute_wait : ioctl;
}

double gpu_ioctl_timeout(const GpuIoctl *ioctl, const uint64_t *words, double now)
{
    /* Taken as unsigned, each driver's way of saying "for ever" is a very long time. */
    switch (ioctl->timeout) {
    case TIMEOUT_FIXED:
        return ioctl->timeout_at;
    case TIMEOUT_DEADLINE_NS:
        return (double)words[0] / 1e9 - now;
    case TIMEOUT_DEADLINE_PAIR:
        return (double)words[0] + (double)words[1] / 1e9 - now;
    case TIMEOUT_LEFT_NS:
        return (double)words[0] / 1e9;
    case TIMEOUT_LEFT_MS:
        return (uint32_t)words[0] / 1e3;
    case TIMEOUT_NONE:
        break;
    }
    return INFINITY;
}

bool descriptor_has_fences(const Descriptor *descriptor)
{
    return descriptor && (g_str_has_prefix(descriptor->target, "/dmabuf:") ||
                          descriptor_is_anonymous(descriptor, "sync_file"));
}
