#include "environment.h"

#include "api.h"

#include <stdio.h>
#include <stdlib.h>

struct OrtThreadingOptions {
    int threads;
};

// ---- The log ----

void client_log_name(ClientLog *log, const char *id) {
    snprintf(log->id, sizeof log->id, "%s", id ? id : "");
}

ClientLog client_log_inherit(const ClientLog *own, const OrtEnv *env) {
    ClientLog log = own->write ? *own : env->log;
    log.level = own->level < 0 ? env->log.level : own->level;
    client_log_name(&log, own->id[0] ? own->id : env->log.id);
    return log;
}

static void write_to_client(void *user, thimble_log_level level, const char *message) {
    static const OrtLoggingLevel LEVELS[] = {[THIMBLE_LOG_WARNING] = ORT_LOGGING_LEVEL_WARNING,
                                             [THIMBLE_LOG_INFO] = ORT_LOGGING_LEVEL_INFO,
                                             [THIMBLE_LOG_VERBOSE] = ORT_LOGGING_LEVEL_VERBOSE};
    const ClientLog *log = user;
    if ((int)LEVELS[level] < log->level) {
        return;
    }
    if (log->write) {
        log->write(log->user, LEVELS[level], "onnxruntime", log->id, "thimble", message);
    } else {
        fprintf(stderr, "[%c:thimble:%s] %s\n", "VIW"[LEVELS[level]], log -> id, message);
    }
}

thimble_logger client_logger(ClientLog *log) {
    return (thimble_logger){write_to_client, log};
}

// ---- Environments ----

static OrtStatus *
CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction write, void *user,
                                              OrtLoggingLevel level, const char *id,
                                              const OrtThreadingOptions *threading, OrtEnv **env) {
    NEED(env);
    ALLOCATE(*env, 0);
    **env = (OrtEnv){{write, user, (int)level}, threading ? threading->threads : 0};
    client_log_name(&(*env)->log, id);
    return NULL;
}

static OrtStatus *CreateEnvWithCustomLogger(OrtLoggingFunction write, void *user,
                                            OrtLoggingLevel level, const char *id, OrtEnv **env) {
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(write, user, level, id, NULL, env);
}

static OrtStatus *CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *id,
                                                 const OrtThreadingOptions *threading,
                                                 OrtEnv **env) {
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, level, id, threading, env);
}

static OrtStatus *CreateEnv(OrtLoggingLevel level, const char *id, OrtEnv **env) {
    return CreateEnvWithGlobalThreadPools(level, id, NULL, env);
}

static OrtStatus *CreateEnvWithOptions(const OrtEnvCreationOptions *options, OrtEnv **env) {
    NEED(options);
    return CreateEnvWithCustomLoggerAndGlobalThreadPools(
        options->custom_logging_function, options->custom_logging_param,
        (OrtLoggingLevel)options->logging_severity_level, options->log_id,
        options->threading_options, env);
}

static OrtStatus *UpdateEnvWithCustomLogLevel(OrtEnv *env, OrtLoggingLevel level) {
    env->log.level = (int)level;
    return NULL;
}

static void ReleaseEnv(OrtEnv *env) {
    free(env);
}

static OrtStatus *CreateThreadingOptions(OrtThreadingOptions **threading) {
    ALLOCATE(*threading, 0);
    return NULL;
}

static OrtStatus *SetGlobalIntraOpNumThreads(OrtThreadingOptions *threading, int threads) {
    threading->threads = threads;
    return NULL;
}

static void ReleaseThreadingOptions(OrtThreadingOptions *threading) {
    free(threading);
}

void give_environment_calls(OrtApi *api) {
    GIVE(CreateEnv);
    GIVE(CreateEnvWithCustomLogger);
    GIVE(CreateEnvWithGlobalThreadPools);
    GIVE(CreateEnvWithCustomLoggerAndGlobalThreadPools);
    GIVE(CreateEnvWithOptions);
    GIVE(UpdateEnvWithCustomLogLevel);
    GIVE(ReleaseEnv);
    GIVE(CreateThreadingOptions);
    GIVE(SetGlobalIntraOpNumThreads);
    GIVE(ReleaseThreadingOptions);
    ACCEPT(EnableTelemetryEvents);
    ACCEPT(DisableTelemetryEvents);
    ACCEPT(SetLanguageProjection);
    ACCEPT(SetGlobalInterOpNumThreads);
    ACCEPT(SetGlobalSpinControl);
    ACCEPT(SetGlobalDenormalAsZero);
    ACCEPT(SetGlobalIntraOpThreadAffinity);
    ACCEPT(SetGlobalCustomCreateThreadFn);
    ACCEPT(SetGlobalCustomThreadCreationOptions);
    ACCEPT(SetGlobalCustomJoinThreadFn);
}
