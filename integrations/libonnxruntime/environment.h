// What sessions inherit: a log, and a number of threads.
#ifndef THIMBLE_LIBONNXRUNTIME_ENVIRONMENT_H
#define THIMBLE_LIBONNXRUNTIME_ENVIRONMENT_H

#include "status.h"

typedef struct ClientLog {
    OrtLoggingFunction write; // NULL for the standard error
    void *user;
    int level; // the least that is written; below 0 in a session's options means the environment's
    char id[128];
} ClientLog;

struct OrtEnv {
    ClientLog log;
    int threads; // of each session that has none of its own
};

void client_log_name(ClientLog *log, const char *id);
// What `own` leaves open comes from the environment.
ClientLog client_log_inherit(const ClientLog *own, const OrtEnv *env);
// `log` outlives the result.
thimble_logger client_logger(ClientLog *log);

#endif
