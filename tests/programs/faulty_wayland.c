/* The part of the faulty driver that hangs any compositor built on libwayland-server, inside a
 * request. It links nothing, so that an X server which preloads it gains no library. */
#include "faults.h"

#include <dlfcn.h>
#include <string.h>
#include <wayland-server-core.h>

static void check_request(void *, enum wl_protocol_logger_type type,
                          const struct wl_protocol_logger_message *request)
{
    /* wl_region.add takes x, y, width and height. */
    if (type == WL_PROTOCOL_LOGGER_REQUEST && strcmp(request->message->name, "add") == 0 &&
        strcmp(request->message->signature, "iiii") == 0)
        inject_fault(request->arguments[2].u);
}

struct wl_display *wl_display_create(void)
{
    typeof(wl_display_create) *next = dlsym(RTLD_NEXT, __func__);
    typeof(wl_display_add_protocol_logger) *add_logger =
        dlsym(RTLD_NEXT, "wl_display_add_protocol_logger");
    struct wl_display *display = next();

    add_logger(display, check_request, nullptr);
    return display;
}
