/* Waits inside real DRM drivers, for the virtual machine: bochs is card0, virtio-gpu has
 * renderD128, and vgem is card2. A vgem fence signals itself after ten seconds. */
#include "test_program.h"

#include <drm.h>
#include <drm_mode.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libdrm does not install vgem's header. */
struct vgem_fence_attach {
    uint32_t handle, flags, out_fence, pad;
};
#define VGEM_FENCE_ATTACH DRM_IOWR(DRM_COMMAND_BASE + 1, struct vgem_fence_attach)
#define VGEM_FENCE_WRITE 1

#define CALL(fd, request, argument) REQUIRE(ioctl(fd, request, argument) == 0)

static int open_node(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);

    REQUIRE(fd >= 0);
    return fd;
}

static int fenced_buffer(void)
{
    int vgem = open_node("/dev/dri/card2");
    struct drm_mode_create_dumb buffer = {.width = 64, .height = 64, .bpp = 32};

    CALL(vgem, DRM_IOCTL_MODE_CREATE_DUMB, &buffer);
    struct drm_prime_handle shared = {.handle = buffer.handle, .flags = DRM_CLOEXEC | DRM_RDWR};
    CALL(vgem, DRM_IOCTL_PRIME_HANDLE_TO_FD, &shared);
    CALL(vgem, VGEM_FENCE_ATTACH,
         (&(struct vgem_fence_attach){.handle = buffer.handle, .flags = VGEM_FENCE_WRITE}));
    return shared.fd;
}

static int unsignalled_sync_file(void)
{
    struct dma_buf_export_sync_file export = {.flags = DMA_BUF_SYNC_READ};

    CALL(fenced_buffer(), DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &export);
    return export.fd;
}

static OWN_FRAME void map_busy_buffer(void)
{
    int buffer = fenced_buffer();

    announce_stuck();
    ioctl(buffer, DMA_BUF_IOCTL_SYNC,
          &(struct dma_buf_sync){DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ});
    pause();
}

static OWN_FRAME void poll_sync_file(void)
{
    struct pollfd fence = {.fd = unsignalled_sync_file(), .events = POLLIN};

    announce_stuck();
    poll(&fence, 1, -1);
    pause();
}

static OWN_FRAME void wait_for_syncobj(void)
{
    int device = open_node("/dev/dri/renderD128");
    struct drm_syncobj_create object = {};

    CALL(device, DRM_IOCTL_SYNCOBJ_CREATE, &object);
    struct drm_syncobj_wait wait = {.handles = (uintptr_t)&object.handle,
                                    .count_handles = 1,
                                    .timeout_nsec = INT64_MAX,
                                    .flags = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT};
    announce_stuck();
    ioctl(device, DRM_IOCTL_SYNCOBJ_WAIT, &wait);
    give_up("the wait ended");
}

struct display {
    int fd;
    uint32_t crtc, connector;
    struct drm_mode_modeinfo mode;
};

static struct display open_display(void)
{
    struct display display = {.fd = open_node("/dev/dri/card0")};
    struct drm_mode_card_res resources = {.count_crtcs = 1,
                                          .crtc_id_ptr = (uintptr_t)&display.crtc,
                                          .count_connectors = 1,
                                          .connector_id_ptr = (uintptr_t)&display.connector};

    CALL(display.fd, DRM_IOCTL_MODE_GETRESOURCES, &resources);
    return display;
}

/* `modes` has room for 64. */
static void get_connector(const struct display *display, void *modes)
{
    CALL(display->fd, DRM_IOCTL_MODE_GETCONNECTOR,
         (&(struct drm_mode_get_connector){.connector_id = display->connector,
                                           .count_modes = 64,
                                           .modes_ptr = (uintptr_t)modes}));
}

/* The driver copies to this page with its locks held, and nobody ever provides the page. */
static OWN_FRAME void wedge_driver(void)
{
    struct display display = open_display();
    size_t size = 2 * (size_t)getpagesize();
    void *page = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);

    CALL(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API});
    CALL(faults, UFFDIO_REGISTER,
         (&(struct uffdio_register){.range = {(uintptr_t)page, size},
                                    .mode = UFFDIO_REGISTER_MODE_MISSING}));
    announce_stuck();
    get_connector(&display, page);
    pause();
}

static OWN_FRAME void query_connector(void)
{
    struct drm_mode_modeinfo modes[64];
    struct display display = open_display();

    announce("opened");
    wait_for_line();
    announce_stuck();
    get_connector(&display, modes);
    pause();
}

static uint32_t plane_property(int fd, uint32_t plane, const char *name)
{
    uint32_t ids[64];
    uint64_t values[64];
    struct drm_mode_obj_get_properties all = {.obj_id = plane,
                                              .obj_type = DRM_MODE_OBJECT_PLANE,
                                              .count_props = 64,
                                              .props_ptr = (uintptr_t)ids,
                                              .prop_values_ptr = (uintptr_t)values};

    CALL(fd, DRM_IOCTL_MODE_OBJ_GETPROPERTIES, &all);
    for (uint32_t i = 0; i < all.count_props; i++) {
        struct drm_mode_get_property property = {.prop_id = ids[i]};
        CALL(fd, DRM_IOCTL_MODE_GETPROPERTY, &property);
        if (strcmp(property.name, name) == 0)
            return ids[i];
    }
    give_up(name);
}

static void show_picture(const struct display *display)
{
    struct drm_mode_modeinfo modes[64];

    get_connector(display, modes);
    struct drm_mode_create_dumb buffer = {
        .width = modes[0].hdisplay, .height = modes[0].vdisplay, .bpp = 32};
    CALL(display->fd, DRM_IOCTL_MODE_CREATE_DUMB, &buffer);
    struct drm_mode_fb_cmd frame = {.width = buffer.width,
                                    .height = buffer.height,
                                    .pitch = buffer.pitch,
                                    .bpp = 32,
                                    .depth = 24,
                                    .handle = buffer.handle};
    CALL(display->fd, DRM_IOCTL_MODE_ADDFB, &frame);
    CALL(display->fd, DRM_IOCTL_MODE_SETCRTC,
         (&(struct drm_mode_crtc){.crtc_id = display->crtc,
                                  .fb_id = frame.fb_id,
                                  .count_connectors = 1,
                                  .set_connectors_ptr = (uintptr_t)&display->connector,
                                  .mode_valid = 1,
                                  .mode = modes[0]}));
}

static void commit_behind_fence(uint32_t flags)
{
    struct display display = open_display();
    uint32_t plane = 0;

    show_picture(&display);
    CALL(display.fd, DRM_IOCTL_SET_CLIENT_CAP,
         (&(struct drm_set_client_cap){DRM_CLIENT_CAP_ATOMIC, 1}));
    CALL(display.fd, DRM_IOCTL_MODE_GETPLANERESOURCES,
         (&(struct drm_mode_get_plane_res){.count_planes = 1, .plane_id_ptr = (uintptr_t)&plane}));
    uint32_t property = plane_property(display.fd, plane, "IN_FENCE_FD");
    uint32_t one = 1;
    uint64_t fence = (uint64_t)unsignalled_sync_file();
    announce_reached();
    CALL(display.fd, DRM_IOCTL_MODE_ATOMIC,
         (&(struct drm_mode_atomic){.flags = flags,
                                    .count_objs = 1,
                                    .objs_ptr = (uintptr_t)&plane,
                                    .count_props_ptr = (uintptr_t)&one,
                                    .props_ptr = (uintptr_t)&property,
                                    .prop_values_ptr = (uintptr_t)&fence}));
    wait_for_line();
}

static OWN_FRAME void commit_and_wait(void)
{
    announce_culprit();
    commit_behind_fence(0);
    announce("done");
}

static OWN_FRAME void commit_and_go_on(void)
{
    commit_behind_fence(DRM_MODE_ATOMIC_NONBLOCK);
    announce("done");
}

/* Each round makes two ioctls, of which one fails. */
static void make_ioctls(void)
{
    int device = open_node("/dev/dri/card2");

    announce_reached();
    for (int i = 0; i < 100; i++) {
        ioctl(device, DRM_IOCTL_VERSION, &(struct drm_version){});
        ioctl(device, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){});
    }
    announce("done");
    wait_for_line();
}

/* Holds a node that no driver is behind, for tests on a made-up sysfs. */
static void hold_node(void)
{
    REQUIRE(open(scenario_argument(), O_PATH) >= 0);
    announce_reached();
    wait_for_line();
}

const struct scenario scenarios[] = {
    {"map-busy-buffer", map_busy_buffer},
    {"poll-sync-file", poll_sync_file},
    {"syncobj", wait_for_syncobj},
    {"wedge", wedge_driver},
    {"query", query_connector},
    {"blocking-commit", commit_and_wait},
    {"fenced-commit", commit_and_go_on},
    {"ioctls", make_ioctls},
    {"hold-node", hold_node},
    {nullptr, nullptr},
};
