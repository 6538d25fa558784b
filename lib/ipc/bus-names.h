#pragma once

/* The service and its interface share a name. */
#define BUS_NAME "org.hangwatch.Daemon1"
#define BUS_PATH "/org/hangwatch/Daemon1"
