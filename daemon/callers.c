#include "daemon/callers.h"

#include <stdlib.h>

#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/procfs/proc.h"

#define BUS_DRIVER_NAME "org.freedesktop.DBus"
/* From this value of Yama's ptrace_scope up, only an administrator may trace. */
static constexpr int SCOPE_ADMIN_ONLY = 2;
static constexpr unsigned MAX_PENDING_PER_SENDER = 256;

typedef struct {
    sd_bus_message *message;
    CallerHandler *handler;
    void *data;
} PendingCall;

static GHashTable *pending_counts; /* A sender's unique name to its number of PendingCall. */

static int read_groups(sd_bus_message *reply, Caller *caller)
{
    const void *groups = nullptr;
    size_t size = 0;
    int result = sd_bus_message_enter_container(reply, 'v', "au");
    if (result < 0 || (result = sd_bus_message_read_array(reply, 'u', &groups, &size)) < 0)
        return result;
    caller->groups =
        g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(gid_t)), groups, size / sizeof(gid_t));
    return sd_bus_message_exit_container(reply);
}

static int read_credential(sd_bus_message *reply, Caller *caller)
{
    const char *name = "";
    int result = sd_bus_message_read(reply, "s", &name);
    if (result >= 0)
        result = g_str_equal(name, "UnixUserID")
                     ? sd_bus_message_read(reply, "v", "u", &caller->user)
                 : g_str_equal(name, "UnixGroupIDs") ? read_groups(reply, caller)
                                                     : sd_bus_message_skip(reply, "v");
    return result < 0 ? result : sd_bus_message_exit_container(reply);
}

static int read_credentials(sd_bus_message *reply, Caller *caller)
{
    if (sd_bus_message_is_method_error(reply, nullptr))
        return -sd_bus_message_get_errno(reply);
    int result = sd_bus_message_enter_container(reply, 'a', "{sv}");
    while (result >= 0 && (result = sd_bus_message_enter_container(reply, 'e', "sv")) > 0)
        result = read_credential(reply, caller);
    return result;
}

static int on_credentials(sd_bus_message *reply, void *data, sd_bus_error *)
{
    const PendingCall *call = data;
    __attribute__((cleanup(sd_bus_error_free))) sd_bus_error error = SD_BUS_ERROR_NULL;
    Caller caller = {.user = (uid_t)-1};
    int result = read_credentials(reply, &caller);
    if (result >= 0 && (result = sd_bus_message_rewind(call->message, true)) >= 0)
        result = call->handler(call->message, &caller, call->data, &error);
    if (result < 0)
        (void)sd_bus_reply_method_errno(call->message, result, &error);
    g_clear_pointer(&caller.groups, g_array_unref);
    return 0;
}

/* Returns the new count. */
static unsigned add_to_pending_count(sd_bus_message *message, int change)
{
    const char *sender = sd_bus_message_get_sender(message) ?: "";
    if (!pending_counts)
        pending_counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    int count = GPOINTER_TO_INT(g_hash_table_lookup(pending_counts, sender)) + change;
    if (count > 0)
        g_hash_table_insert(pending_counts, g_strdup(sender), GINT_TO_POINTER(count));
    else
        g_hash_table_remove(pending_counts, sender);
    return (unsigned)count;
}

static void free_pending_call(void *data)
{
    g_autofree PendingCall *call = data;
    add_to_pending_count(call->message, -1);
    sd_bus_message_unref(call->message);
}

/* Not sd_bus_query_sender_creds: that blocks, and takes groups from /proc, by a pid that may have
 * been reused. */
int caller_identify(sd_bus_message *message, CallerHandler *handler, void *data,
                    sd_bus_error *error)
{
    __attribute__((cleanup(sd_bus_slot_unrefp))) sd_bus_slot *slot = nullptr;
    PendingCall *call = g_new(PendingCall, 1);
    *call = (PendingCall){sd_bus_message_ref(message), handler, data};
    int result = add_to_pending_count(message, 1) > MAX_PENDING_PER_SENDER
                     ? sd_bus_error_setf(error, SD_BUS_ERROR_LIMITS_EXCEEDED,
                                         "over %u calls from this connection are pending",
                                         MAX_PENDING_PER_SENDER)
                     : sd_bus_call_method_async(
                           sd_bus_message_get_bus(message), &slot, BUS_DRIVER_NAME,
                           "/org/freedesktop/DBus", BUS_DRIVER_NAME, "GetConnectionCredentials",
                           on_credentials, call, "s", sd_bus_message_get_sender(message));
    if (result < 0) {
        free_pending_call(call);
        return result;
    }
    (void)sd_bus_slot_set_destroy_callback(slot, free_pending_call);
    (void)sd_bus_slot_set_floating(slot, true);
    return 1;
}

uid_t get_authorized_reader(pid_t pid)
{
    g_autofree char *scope = read_file("/proc/sys/kernel/yama/ptrace_scope");
    return scope && strtol(scope, nullptr, 10) >= SCOPE_ADMIN_ONLY ? 0 : proc_owner(pid);
}

static bool shares_group(const Caller *caller, pid_t pid)
{
    g_autofree char *status = read_file("/proc/%d/status", pid);
    FOR_EACH_VALUE(gid_t, group, caller->groups)
        if (status && *group == proc_field_number(status, "Gid", 10))
            return true;
    return !caller->groups;
}

bool caller_may_trace(const Caller *caller, pid_t pid)
{
    return caller->user == 0 ||
           (caller->user == get_authorized_reader(pid) && shares_group(caller, pid));
}

GHashTable *rate_limits_new(void)
{
    return g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
}

bool rate_limits_consume(GHashTable *rate_limits, uid_t user, RequestKind kind, double now)
{
    static const struct {
        double burst, per_second;
    } limits[REQUEST_KINDS] = {[REQUEST_QUERY] = {200, 50}, [REQUEST_CAPTURE] = {32, 4}};
    /* For each kind, when the user's token bucket will be full again. */
    double *refilled_at = g_hash_table_lookup(rate_limits, GUINT_TO_POINTER(user));
    if (!refilled_at)
        g_hash_table_insert(rate_limits, GUINT_TO_POINTER(user),
                            refilled_at = g_new0(double, REQUEST_KINDS));
    double next = MAX(refilled_at[kind], now) + 1 / limits[kind].per_second;
    if (user != 0 && next - now > limits[kind].burst / limits[kind].per_second)
        return false;
    refilled_at[kind] = next;
    return true;
}
