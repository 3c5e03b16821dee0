// A loaded engine, and the shapes that it is to run at.
#ifndef THIMBLE_TRTEXEC_SESSION_H
#define THIMBLE_TRTEXEC_SESSION_H

#include "settings.h"

// A zeroed Session is closed.
typedef struct Session {
    const Settings *settings;
    thimble_engine *engine;
    const thimble_engine_info *info;
    thimble_gpu *gpu;      // NULL for a CPU engine
    thimble_shape *shapes; // of the inputs
    thimble_usage usage;
    thimble_memory memory; // of the engine with one context
} Session;

// Loads the engine, and describes it. Close the session even after a failure.
thimble_status session_open(Session *session, const Settings *settings, const char *path,
                            thimble_error *error);
void session_close(Session *session);

// Ports are numbered as bindings are: the inputs, and then the outputs.
int session_port_count(const Session *session);
const thimble_port *session_port(const Session *session, int port);

#endif
