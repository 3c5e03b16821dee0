#include "async.h"

#include "api.h"
#include "run.h"
#include "session.h"

#include <stdlib.h>

// The caller keeps all that the request points to until it has been called back.
typedef struct AsyncRun {
    struct AsyncRun *next;
    RunRequest request;
    RunAsyncCallbackFn callback;
    void *user;
} AsyncRun;

void async_init(AsyncQueue *queue) {
    *queue = (AsyncQueue){.end = &queue->first};
    monitor_init(&queue->monitor);
}

// NULL once the queue is closed and empty.
static AsyncRun *wait_for_run(AsyncQueue *queue) {
    monitor_lock(&queue->monitor);
    while (!queue->first && !queue->is_closing) {
        monitor_wait(&queue->monitor);
    }
    AsyncRun *run = queue->first;
    queue->first = run ? run->next : NULL;
    queue->end = queue->first ? queue->end : &queue->first;
    monitor_unlock(&queue->monitor);
    return run;
}

static void serve(void *argument) {
    OrtSession *session = argument;
    for (AsyncRun *run = NULL; (run = wait_for_run(&session->queue)); free(run)) {
        OrtStatus *status = session_run(session, &run->request);
        run->callback(run->user, run->request.outputs, status ? 0 : run->request.output_count,
                      status);
    }
}

void async_release(AsyncQueue *queue) {
    monitor_lock(&queue->monitor);
    queue->is_closing = true;
    monitor_wake_all(&queue->monitor);
    monitor_unlock(&queue->monitor);
    if (queue->has_thread) {
        thread_join(&queue->thread);
    }
    monitor_destroy(&queue->monitor);
}

static OrtStatus *RunAsync(OrtSession *session, const OrtRunOptions *options,
                           const char *const *input_names, const OrtValue *const *inputs,
                           size_t input_count, const char *const *output_names, size_t output_count,
                           OrtValue **outputs, RunAsyncCallbackFn callback, void *user) {
    NEED(session);
    NEED(callback);
    AsyncRun *run = NULL;
    ALLOCATE(run, 0);
    *run = (AsyncRun){
        NULL,
        {options, {input_names, inputs, input_count}, output_names, output_count, outputs},
        callback,
        user};
    AsyncQueue *queue = &session->queue;
    monitor_lock(&queue->monitor);
    bool is_served = queue->has_thread || thread_start(&queue->thread, serve, session);
    if (is_served) {
        queue->has_thread = true;
        *queue->end = run;
        queue->end = &run->next;
        monitor_wake_all(&queue->monitor);
    } else {
        free(run);
    }
    monitor_unlock(&queue->monitor);
    return is_served ? NULL : STATUS(ORT_FAIL, "cannot start a thread");
}

void give_async_calls(OrtApi *api) {
    GIVE(RunAsync);
}
