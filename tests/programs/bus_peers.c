/* Callers and services on the session bus, in each C library. A caller's argument is its timeout in
 * seconds, or "none"; a service's is the name of a behaviour. */
#include "test_program.h"

#include <dbus/dbus.h>
#include <gio/gio.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#define NAME "org.hangwatch.Test"

static constexpr int FOR_EVER_MS = 500000;

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t index_is_loaded = PTHREAD_COND_INITIALIZER;
static volatile bool is_set;

static bool has_argument(const char *expected)
{
    return strcmp(scenario_argument(), expected) == 0;
}

/* INT_MAX for none, as in libdbus and GDBus. */
static int get_timeout_ms(void)
{
    return has_argument("none") ? INT_MAX : 1000 * (int)strtol(scenario_argument(), nullptr, 10);
}

static void *keep_working_in_thread(void *)
{
    keep_working();
}

/* No behaviour replies. "idle" only returns. */
OWN_FRAME static void handle_request(void)
{
    announce_culprit();
    if (has_argument("stops"))
        raise(SIGSTOP);
    if (has_argument("sleeps"))
        sleep_milliseconds(FOR_EVER_MS);
    if (has_argument("works"))
        keep_working();
    if (has_argument("delegates"))
        start_thread("worker", keep_working_in_thread, nullptr);
    while (has_argument("spins"))
        while (!is_set)
            ;
    pthread_mutex_lock(&index_lock);
    if (has_argument("relocks"))
        pthread_mutex_lock(&index_lock);
    while (has_argument("waits") || has_argument("delegates"))
        pthread_cond_wait(&index_is_loaded, &index_lock);
    pthread_mutex_unlock(&index_lock);
    announce("returned");
}

static DBusConnection *connect_libdbus(void)
{
    DBusConnection *connection = dbus_bus_get(DBUS_BUS_SESSION, nullptr);

    REQUIRE(connection);
    return connection;
}

static GDBusConnection *connect_gdbus(void)
{
    GDBusConnection *connection = g_bus_get_sync(G_BUS_TYPE_SESSION, nullptr, nullptr);

    REQUIRE(connection);
    return connection;
}

static sd_bus *connect_sd_bus(void)
{
    sd_bus *bus = nullptr;
    const char *name = nullptr;

    REQUIRE(sd_bus_open_user(&bus) >= 0 && sd_bus_get_unique_name(bus, &name) >= 0);
    return bus;
}

OWN_FRAME static void call_libdbus(void)
{
    DBusConnection *connection = connect_libdbus();
    DBusMessage *call = dbus_message_new_method_call(NAME, "/", NAME, "Get");

    announce_reached();
    dbus_connection_send_with_reply_and_block(connection, call, get_timeout_ms(), nullptr);
    announce("returned");
}

OWN_FRAME static void call_gdbus(void)
{
    GDBusConnection *connection = connect_gdbus();

    announce_reached();
    g_dbus_connection_call_sync(connection, NAME, "/", NAME, "Get", nullptr, nullptr,
                                G_DBUS_CALL_FLAGS_NONE, get_timeout_ms(), nullptr, nullptr);
    announce("returned");
}

OWN_FRAME static void call_sd_bus(void)
{
    sd_bus *bus = connect_sd_bus();

    sd_bus_set_method_call_timeout(bus, has_argument("none") ? UINT64_MAX
                                                             : 1000 * (uint64_t)get_timeout_ms());
    announce_reached();
    sd_bus_call_method(bus, NAME, "/", NAME, "Get", nullptr, nullptr, "");
    announce("returned");
}

static DBusHandlerResult on_libdbus_message(DBusConnection *, DBusMessage *message, void *)
{
    if (dbus_message_is_method_call(message, NAME, "Get"))
        handle_request();
    return DBUS_HANDLER_RESULT_HANDLED;
}

static void serve_libdbus(void)
{
    DBusConnection *connection = connect_libdbus();

    REQUIRE(dbus_bus_request_name(connection, NAME, 0, nullptr) > 0 &&
            dbus_connection_add_filter(connection, on_libdbus_message, nullptr, nullptr));
    announce_reached();
    while (dbus_connection_read_write_dispatch(connection, -1))
        ;
}

static void on_gdbus_call(GDBusConnection *, const char *, const char *, const char *, const char *,
                          GVariant *, GDBusMethodInvocation *, void *)
{
    handle_request();
}

static void on_name_acquired(GDBusConnection *, const char *, void *)
{
    announce_reached();
}

static void serve_gdbus(void)
{
    static const GDBusInterfaceVTable table = {.method_call = on_gdbus_call};
    GDBusConnection *connection = connect_gdbus();
    const GDBusNodeInfo *node = g_dbus_node_info_new_for_xml(
        "<node><interface name='" NAME "'><method name='Get'/></interface></node>", nullptr);

    REQUIRE(g_dbus_connection_register_object(connection, "/", node->interfaces[0], &table, nullptr,
                                              nullptr, nullptr));
    g_bus_own_name_on_connection(connection, NAME, G_BUS_NAME_OWNER_FLAGS_NONE, on_name_acquired,
                                 nullptr, nullptr, nullptr);
    g_main_loop_run(g_main_loop_new(nullptr, FALSE));
}

static int on_sd_bus_call(sd_bus_message *, void *, sd_bus_error *)
{
    handle_request();
    return 1;
}

static void serve_sd_bus(void)
{
    sd_bus *bus = connect_sd_bus();

    REQUIRE(sd_bus_add_object(bus, nullptr, "/", on_sd_bus_call, nullptr) >= 0 &&
            sd_bus_request_name(bus, NAME, 0) >= 0);
    announce_reached();
    for (int result; (result = sd_bus_process(bus, nullptr)) >= 0;)
        if (result == 0)
            sd_bus_wait(bus, UINT64_MAX);
}

/* Each later connection to the bus leaves a signal unread on its socket. */
static void subscribe_then_stop(void)
{
    DBusError error = DBUS_ERROR_INIT;

    dbus_bus_add_match(connect_libdbus(), "type='signal'", &error);
    announce_reached();
    raise(SIGSTOP);
}

const struct scenario scenarios[] = {
    {"call-libdbus", call_libdbus},
    {"call-gdbus", call_gdbus},
    {"call-sd-bus", call_sd_bus},
    {"serve-libdbus", serve_libdbus},
    {"serve-gdbus", serve_gdbus},
    {"serve-sd-bus", serve_sd_bus},
    {"subscribe-then-stop", subscribe_then_stop},
    {},
};
