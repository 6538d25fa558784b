/* The fixtures follow the formats in the drivers' sources and in drm-usage-stats.rst. */
#include <stdint.h>

#include <amdgpu_drm.h>
#include <i915_drm.h>
#include <msm_drm.h>
#include <nouveau_drm.h>
#include <virtgpu_drm.h>

#include "lib/gpu/events.h"
#include "lib/gpu/ioctls.h"
#include "lib/gpu/use.h"
#include "lib/model/libraries.h"
#include "lib/procfs/kernel-threads.h"

#define NAMED(driver, request) {driver, request, #request, 0}
#define TIMED(driver, request, type, member) {driver, request, #request, offsetof(type, member)}

static void test_ioctls_agree_with_the_headers(void)
{
    static const struct {
        const char *driver;
        uint32_t request;
        const char *name;
        unsigned timeout_at;
    } known[] = {
        NAMED("i915", DRM_IOCTL_MODE_ATOMIC),
        NAMED("xe", DRM_IOCTL_MODE_GETCONNECTOR),
        NAMED("xe", DRM_IOCTL_MODE_RMFB),
        NAMED("xe", DRM_IOCTL_MODE_PAGE_FLIP),
        NAMED("xe", DRM_IOCTL_MODE_SETCRTC),
        NAMED("xe", DRM_IOCTL_WAIT_VBLANK),
        NAMED("amdgpu", DRM_IOCTL_AMDGPU_CS),
        NAMED("amdgpu", DRM_IOCTL_AMDGPU_GEM_VA),
        NAMED("i915", DRM_IOCTL_I915_GEM_EXECBUFFER2),
        NAMED("i915", DRM_IOCTL_I915_GEM_SET_DOMAIN),
        NAMED("virtio_gpu", DRM_IOCTL_VIRTGPU_WAIT),
        NAMED("msm", DRM_IOCTL_MSM_GEM_SUBMIT),
        {"nouveau", DRM_IO(DRM_COMMAND_BASE + DRM_NOUVEAU_GEM_CPU_PREP),
         "DRM_IOCTL_NOUVEAU_GEM_CPU_PREP", 0},
        TIMED("msm", DRM_IOCTL_SYNCOBJ_WAIT, struct drm_syncobj_wait, timeout_nsec),
        TIMED("msm", DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT, struct drm_syncobj_timeline_wait,
              timeout_nsec),
        TIMED("amdgpu", DRM_IOCTL_AMDGPU_WAIT_CS, struct drm_amdgpu_wait_cs_in, timeout),
        TIMED("amdgpu", DRM_IOCTL_AMDGPU_GEM_WAIT_IDLE, struct drm_amdgpu_gem_wait_idle_in,
              timeout),
        TIMED("amdgpu", DRM_IOCTL_AMDGPU_WAIT_FENCES, struct drm_amdgpu_wait_fences_in, timeout_ns),
        TIMED("i915", DRM_IOCTL_I915_GEM_WAIT, struct drm_i915_gem_wait, timeout_ns),
        TIMED("msm", DRM_IOCTL_MSM_GEM_CPU_PREP, struct drm_msm_gem_cpu_prep, timeout),
        TIMED("msm", DRM_IOCTL_MSM_WAIT_FENCE, struct drm_msm_wait_fence, timeout),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        const GpuIoctl *ioctl = gpu_ioctl_find(known[i].driver, known[i].request);
        g_assert_cmpstr(ioctl->name, ==, known[i].name);
        g_assert_cmpuint(ioctl->timeout > TIMEOUT_FIXED ? ioctl->timeout_at : 0, ==,
                         known[i].timeout_at);
    }
    g_assert_null(gpu_ioctl_find("vgem", DRM_IOCTL_AMDGPU_CS));
    const GpuIoctl *wait = gpu_ioctl_find("i915", DRM_IOCTL_I915_GEM_WAIT);
    g_assert_cmpfloat(gpu_ioctl_timeout(wait, (uint64_t[]){2500000000, 0}, 7), ==, 2.5);
    g_assert_cmpfloat(gpu_ioctl_timeout(wait, (uint64_t[]){UINT64_MAX, 0}, 7), >, 1e9);
}

static void check_use(const char *first, const char *second, double percent, double mebibytes)
{
    GpuUse before = {.time = 10};
    GpuUse after = {.time = 12};
    gpu_use_add(&before, first);
    gpu_use_add(&after, second);
    g_autoptr(json_t) json = gpu_use_json(&before, &after);
    g_assert_cmpfloat(json_get_measure(json, "percent"), ==, percent);
    g_assert_cmpfloat(json_get_measure(json, "memory_bytes"), ==, mebibytes * 0x1p20);
}

static void test_use(void)
{
    /* amdgpu leaves unused engines out, and gives memory under two names. */
    check_use("drm-driver:\tamdgpu\ndrm-memory-vram:\t1024 KiB\n",
              "pos:\t0\ndrm-driver:\tamdgpu\ndrm-memory-vram:\t2048 KiB\ndrm-resident-vram:\t2 "
              "MiB\ndrm-resident-gtt:\t1048576\n"
              "amd-evicted-vram:\t9 KiB\ndrm-engine-gfx:\t1500000000 ns\n",
              75, 3);
    check_use(
        "drm-engine-render:\t900 ns\ndrm-engine-video:\t1000000000 "
        "ns\ndrm-engine-capacity-video:\t2\n",
        "drm-total-system0:\t9 MiB\ndrm-resident-system0:\t5 MiB\ndrm-engine-render:\t800 ns\n"
        "drm-engine-video:\t3000000000 ns\ndrm-engine-capacity-video:\t2\n",
        50, 5);
    check_use("drm-cycles-rcs:\t100\ndrm-total-cycles-rcs:\t5000\n",
              "drm-resident-vram0:\t4096 KiB\ndrm-cycles-rcs:\t350\ndrm-total-cycles-rcs:\t6000\n",
              25, 4);
}

#define KERNEL(text) "3,1,5000000,-;" text "\n"
#define DEVICE(driver, text)                                                                       \
    KERNEL(driver " 0000:03:00.0: " text) " SUBSYSTEM=pci\n DEVICE=+pci:0000:03:00.0\n"
#define PLATFORM(driver, device, text)                                                             \
    KERNEL(driver " " device ": " text) " SUBSYSTEM=platform\n DEVICE=+platform:" device "\n"
#define LOCKUP                                                                                     \
    "[drm:hangcheck_handler [msm]] *ERROR* 67.5.12.1: hangcheck detected gpu lockup rb 0!"
#define XID(text) KERNEL("NVRM: Xid (PCI:0000:61:00): " text)
#define TIMEOUT "ring gfx_0.0.0 timeout, signaled seq=41, emitted seq=43"
#define PAGE_FAULT "amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:3 pasid:32770)"
#define TASK " Process game pid 700 thread game:cs0 pid 712"

static void test_log_events(void)
{
    static const struct {
        const char *record, *driver, *meaning;
        bool is_hang;
        pid_t pid;
    } cases[] = {
        {KERNEL("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* " TIMEOUT), "amdgpu", "timed out", true,
         0},
        {KERNEL("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* Process information: process game pid "
                "700 thread game:cs0 pid 712"),
         "amdgpu", "timed out", true, 700},
        {DEVICE("amdgpu",
                "amdgpu: Process information: process a pid 1 thread  pid 700 thread b pid 712"),
         "amdgpu", "timed out", true, 712},
        {DEVICE("amdgpu", PAGE_FAULT), "amdgpu", "not mapped", false, 0},
        {KERNEL("[drm] VRAM is lost due to GPU reset!"), "amdgpu", "video memory", true, 0},
        {DEVICE("i915", "[drm] GPU HANG: ecode 12:1:85dffffb, in pid=9 [9] [701]"), "i915", "hung",
         true, 701},
        {DEVICE("i915", "[drm] game[701] context reset due to GPU hang"), "i915", "reset", true,
         701},
        {DEVICE("i915", "[drm] GT0: Resetting chip for stopped heartbeat on rcs0"), "i915",
         "stopped", true, 0},
        {DEVICE("xe", "[drm] Tile0: GT0: Timedout job: seqno=4, lrc_seqno=4, guc_id=2, flags=0x0 "
                      "in PID: 1 [702]"),
         "xe", "timed out", true, 702},
        {DEVICE("nouveau", "game[9]: channel 5 killed!"), "nouveau", "killed", true, 0},
        {DEVICE("nouveau", "game[9]: job timeout, channel 5 killed!"), "nouveau", "killed", true,
         0},
        {DEVICE("nouveau", "game[9]: failed to idle channel 5 [game[9]]"), "nouveau", "finish",
         true, 0},
        {DEVICE("nouveau", "fifo: SCHED_ERROR 0a [CTXSW_TIMEOUT]"), "nouveau", "scheduler", true,
         0},
        {KERNEL("amdgpu: qcm fence wait loop timeout expired"), "amdgpu", "compute", true, 0},
        {KERNEL("amdgpu: HIQ MQD's queue_doorbell_id0 is not 0, Queue preemption time out"),
         "amdgpu", "preempted", true, 0},
        {KERNEL("amdgpu: cp queue preemption time out."), "amdgpu", "preempted", true, 0},
        {DEVICE("amdgpu", "amdgpu: Queue preemption failed for queue with doorbell_id: 80004000"),
         "amdgpu", "preempted", true, 0},
        {DEVICE("amdgpu",
                "amdgpu: XCC 3: Queue preemption failed for queue with doorbell_id: 80004000"),
         "amdgpu", "preempted", true, 0},
        {KERNEL("[drm:mes_v11_0_submit_pkt_and_poll_completion.constprop.0 [amdgpu]] *ERROR* MES "
                "failed to response msg=3"),
         "amdgpu", "scheduler", true, 0},
        {DEVICE("amdgpu", "amdgpu: MES(1) failed to respond to msg=REMOVE_QUEUE"), "amdgpu",
         "scheduler", true, 0},
        {DEVICE("amdgpu", "GPU reset begin!. Source:  1"), "amdgpu", "being reset", true, 0},
        {DEVICE("amdgpu", "amdgpu: GPU jobs stop begin!"), "amdgpu", "stopped", true, 0},
        {DEVICE("amdgpu", "amdgpu: [gfxhub0] retry page fault (src_id:0 ring:0 vmid:5 pasid:32772, "
                          "for process game pid 700 thread game:cs0 pid 712)"),
         "amdgpu", "not mapped", false, 700},
        {DEVICE("amdgpu", "amdgpu: GPU fault detected: 146 0x0c80440c"), "amdgpu", "not mapped",
         false, 0},
        {DEVICE("amdgpu", "amdgpu: GPU fault detected: 146 0x0c80440c for process game pid 700 "
                          "thread game:cs0 pid 712"),
         "amdgpu", "not mapped", false, 700},
        {DEVICE("i915", "[drm] fifteen-letters[1234567 context reset due to GPU hang"), "i915",
         "reset", true, 1234567},
        {DEVICE("i915", "[drm] Resetting rcs0 for no heartbeat on rcs0"), "i915", "stopped", true,
         0},
        {DEVICE("i915", "[drm] Resetting rcs0 for preemption time out"), "i915", "preempted", true,
         0},
        {DEVICE("i915", "[drm] GT0: Resetting chip for GuC failed to reset engine mask=0x1"),
         "i915", "engine reset failed", true, 0},
        {KERNEL("Fence expiration time out i915-0000:03:00.0:a[1]:2![701]:a390e!"), "i915",
         "time limit", true, 701},
        {KERNEL("Fence expiration time out i915-0000:03:00.0:0000:03:00.0:3e!"), "i915",
         "time limit", true, 0},
        {DEVICE("xe", "[drm] GT0: Timedout job: seqno=4, lrc_seqno=4, guc_id=2, flags=0x0 in no "
                      "process [-1]"),
         "xe", "timed out", true, 0},
        {DEVICE("xe", "[drm] Tile0: GT0: Engine reset: engine_class=ccs, logical_mask: 0x1, "
                      "guc_id=2, state=0x3"),
         "xe", "reset", true, 0},
        {DEVICE(
             "xe",
             "[drm] *ERROR* CRITICAL: Xe has declared device 0000:03:00.0 as wedged.\\x0aIOCTLs"),
         "xe", "given up", true, 0},
        {PLATFORM("msm_dpu", "ae01000.display-controller", LOCKUP), "msm_dpu", "locked up", true,
         0},
        {PLATFORM("mdp4", "5100000.mdp", LOCKUP), "mdp4", "locked up", true, 0},
        {PLATFORM("adreno", "3d00000.gpu", LOCKUP), "adreno", "locked up", true, 0},
        {DEVICE("bochs-drm", "[drm] *ERROR* [CRTC:98:pipe A] flip_done timed out"), "bochs-drm",
         "page flip", true, 0},
        {XID("109, pid=703, name=python3, Ch 00000008"), "nvidia", "Xid 109, a context switch",
         true, 703},
        {KERNEL("NVRM: Xid (PCI:0000:61:00 GPU-I:05): 31, pid=704, name=a.out, Ch 00000008"),
         "nvidia", "page fault", false, 704},
        {XID("109, pid='<unknown>', name=pid=1, Ch 00000008"), "nvidia", "Xid 109", true, 0},
        {XID("119, pid=705, name=nvidia-smi, Timeout after 6s"), "nvidia", "system processor", true,
         0},
        {KERNEL("NVRM: GPU 0000:61:00.0: GPU has fallen off the bus."), "nvidia", "off the bus",
         true, 0},
        {XID("140, An uncorrectable ECC error detected"), "nvidia", "escaped", true, 0},
        {XID("172, error"), "nvidia", "SRAM", true, 0},
        {XID("149, NETIR_LINK_EVT Fatal XC0 i0 Link 00 (0x0)"), "nvidia", "NVLink", true, 0},
        {XID("149, NETIR_INT  Fatal   XC0 i0 Link -1 (0x000fe406)"), "nvidia", "NVLink", true, 0},
        {XID("155, NVLINK_SW_DEFINED_ERROR  Fatal   XC0 i0 Link 03 : Link Down While Active.\\x0a"),
         "nvidia", "NVLink", true, 0},
        {XID("69, pid=704, name=game, Class Error: ChId 0010"), "nvidia", "Xid 69", false, 704},
        {XID("154, GPU recovery action changed from 0x0 (None) to 0x2 (OS Reboot)"), "nvidia",
         "OS Reboot", true, 0},
        {XID("154, GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)"), "nvidia",
         "Drain", false, 0},
        {XID("154, GPU recovery action changed from 0x0 (None) to 0x6 (Bus Reset)"), "nvidia",
         "Bus Reset", true, 0},
        {XID("154, GPU recovery action changed from 0x0 (None) to 0x7 (System Reboot)"), "nvidia",
         "System Reboot", true, 0},
        {XID("145, RLW_REMAP Nonfatal XC0 i0 Link 00 (0x0)"), "nvidia", "NVLink", false, 0},
        {XID("154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"),
         "nvidia", "GPU Reset Required", true, 0},
        {XID("154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"),
         "nvidia", "None", false, 0},
    };
    GpuEvent event;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_message("%s", cases[i].record);
        g_assert_true(gpu_event_from_log(cases[i].record, &event));
        g_assert_cmpstr(event.driver, ==, cases[i].driver);
        g_assert_nonnull(strstr(event.meaning, cases[i].meaning));
        g_assert_cmpint(event.is_hang, ==, cases[i].is_hang);
        g_assert_cmpint(event.pid, ==, cases[i].pid);
    }
}

static void test_other_sources_are_ignored(void)
{
    static const char *const records[] = {
        "12,1,5,-;NVRM: Xid (PCI:0000:61:00): 109, pid=703, name=a, Ch 8\n",
        KERNEL("audit: name=\"amdgpu " TIMEOUT "\" pid=1"),
        KERNEL("amdgpu: VRAM[7]: segfault at 0 in VRAM is lost[400000+1000]"),
        KERNEL("amdgpu 0000:03:00.0: " TIMEOUT),
        KERNEL("amdgpu 0000:03:00.0: " TIMEOUT) " SUBSYSTEM=usb\n DEVICE=+usb:1-1\n",
        KERNEL("amdgpu 0000:03:00.0: " TIMEOUT "\\x0a DEVICE=+pci:0000:03:00.0"),
        DEVICE("nvme", TIMEOUT),
        DEVICE("xen", "[drm] Engine reset: engine_class=ccs"),
        DEVICE("i915", "[drm] " TIMEOUT),
        DEVICE("amdgpu", "amdgpu: VM memory stats for proc VRAM is lost(7) is non-zero"),
        DEVICE("amdgpu", TASK),
    };
    GpuEvent event;
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++) {
        g_test_message("%s", records[i]);
        g_assert_false(gpu_event_from_log(records[i], &event));
    }
}

static void test_task_line_continues_previous_message(void)
{
    GpuLogEntry entry = {};
    g_assert_true(gpu_log_parse_record(DEVICE("amdgpu", TIMEOUT), &entry));
    g_assert_true(gpu_log_parse_record(DEVICE("amdgpu", TASK), &entry));
    g_assert_true(entry.is_event && entry.event.is_hang && entry.event.pid == 700);
    g_assert_true(gpu_log_parse_record(DEVICE("amdgpu", TASK), &entry));
    g_assert_false(entry.is_event);
    g_assert_true(gpu_log_parse_record(DEVICE("amdgpu", PAGE_FAULT), &entry));
    g_assert_true(gpu_log_parse_record(DEVICE("amdgpu", TASK), &entry));
    g_assert_true(entry.is_event && !entry.event.is_hang && entry.event.pid == 700);
    g_assert_true(gpu_log_parse_record(
        DEVICE("amdgpu", "amdgpu: GPU fault detected: 146 0x0c80440c"), &entry));
    g_assert_true(gpu_log_parse_record(
        DEVICE("amdgpu", "amdgpu:  for process game pid 700 thread game:cs0 pid 712"), &entry));
    g_assert_true(entry.is_event && !entry.event.is_hang && entry.event.pid == 700);
}

static void test_uevents_and_dumps(void)
{
    GpuEvent event;
    g_assert_true(
        gpu_event_from_uevent("change@/devices/pci0/0000:03:00.0/drm/card0\nSUBSYSTEM=drm\n"
                              "WEDGED=rebind,bus-reset\nTASK=a PID=1\nPID=705\n",
                              &event));
    g_assert_true(event.pid == 705 && g_str_has_suffix(event.meaning, "rebind,bus-reset"));
    g_assert_cmpstr(event.bus_id, ==, "0000:03:00.0");
    g_assert_false(
        gpu_event_from_uevent("change@/devices/x/drm/card0\nSUBSYSTEM=drm\nHOTPLUG=1\n", &event));
    g_assert_false(gpu_event_from_uevent("add@/devices/virtual/input/input9\nSUBSYSTEM=input\n"
                                         "NAME=a SUBSYSTEM=drm WEDGED=none PID=1\n",
                                         &event));
    gpu_event_from_dump("amdgpu", "****\nmodule: amdgpu\nprocess_name: a PID: 1\n PID: 706\n",
                        &event);
    g_assert_cmpint(event.pid, ==, 706);
    gpu_event_from_dump("xe", "****\nReason: Timedout job\nProcess: pid=1 [707]\nPCI ID: 0x56a0\n",
                        &event);
    g_assert_cmpint(event.pid, ==, 707);
    gpu_event_from_dump("xe", "****\nkernel: 6.12\nProcess: Xorg [707]\nPCI ID: 0x56a0\n", &event);
    g_assert_cmpint(event.pid, ==, 0);
}

static void test_xe_absolute_timeout(void)
{
    const GpuIoctl *wait = gpu_ioctl_find("xe", DRM_IO(0x4a));
    const uint64_t words[] = {9000000000, 0};
    g_assert_cmpuint(gpu_ioctl_get_flags_offset(wait), ==, 18);
    g_assert_cmpfloat(gpu_ioctl_timeout(gpu_ioctl_apply_flags(wait, 0), words, 7), ==, 9);
    g_assert_cmpfloat(gpu_ioctl_timeout(gpu_ioctl_apply_flags(wait, 1), words, 7), ==, 2);
}

static void test_nvidia_frames_are_recognised_by_module(void)
{
    g_autoptr(GPtrArray) stack = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(stack, kernel_frame_parse("_main_loop+0x90/0x150 [other]"));
    g_assert_cmpstr(stack->pdata[0], ==, "_main_loop");
    g_assert_false(kernel_stack_is_in_gpu_driver(stack));
    g_ptr_array_add(stack, kernel_frame_parse("_main_loop+0x90/0x150 [nvidia]"));
    g_assert_true(kernel_stack_is_in_gpu_driver(stack));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/drivers/ioctls", test_ioctls_agree_with_the_headers);
    g_test_add_func("/drivers/use", test_use);
    g_test_add_func("/drivers/log", test_log_events);
    g_test_add_func("/drivers/log-sources", test_other_sources_are_ignored);
    g_test_add_func("/drivers/log-continuation", test_task_line_continues_previous_message);
    g_test_add_func("/drivers/xe-timeout", test_xe_absolute_timeout);
    g_test_add_func("/drivers/nvidia-frames", test_nvidia_frames_are_recognised_by_module);
    g_test_add_func("/drivers/uevents", test_uevents_and_dumps);
    return g_test_run();
}
