// Eight threads, each with a context of its own on one engine, must all get the results that one
// thread got. scripts/test-threads.sh runs this under ThreadSanitizer.
//
//     races ENGINE
#include "workload.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    THREADS = 8,
    CONTEXTS_IN_TURN = 2,
    RUNS_PER_CONTEXT = 12,
    WORKERS = 2 // of each context
};

typedef struct Client {
    pthread_t thread;
    const thimble_engine *engine;
    const Workload *workload;
    uint32_t random;
} Client;

// Makes the calls that any thread may make at any time.
static void disturb(const thimble_engine *engine, const thimble_shape *shape) {
    thimble_memory memory;
    thimble_error error;
    check(thimble_engine_predict(engine, &(thimble_usage){shape}, &memory, NULL, &error), &error);
    thimble_engine_memory_use(engine);
    thimble_status status = thimble_engine_release_device(engine, &error);
    check(status == THIMBLE_ERROR_BUSY ? THIMBLE_OK : status, &error);
}

static void *serve(void *argument) {
    Client *client = argument;
    for (int turn = 0; turn < CONTEXTS_IN_TURN; turn++) {
        thimble_context *context = create_context(client->engine, WORKERS);
        for (int run = 0; run < RUNS_PER_CONTEXT; run += 2) {
            int shape = (int)(next_random(&client->random) % WORKLOAD_SHAPES);
            workload_run(client->workload, context, shape);
            workload_run(client->workload, context, shape);
            disturb(client->engine, &client->workload->shapes[shape]);
        }
        thimble_context_destroy(context);
    }
    return NULL;
}

int main(int count, char **arguments) {
    if (count != 2) {
        fprintf(stderr, "usage: races ENGINE\n");
        return 2;
    }
    thimble_engine *engine = load_engine(arguments[1]);
    thimble_context *context = create_context(engine, WORKERS);
    Workload workload = workload_create(engine, context);
    thimble_context_destroy(context);

    Client clients[THREADS];
    for (int i = 0; i < THREADS; i++) {
        clients[i] = (Client){.engine = engine, .workload = &workload, .random = (uint32_t)i};
        if (pthread_create(&clients[i].thread, NULL, serve, &clients[i]) != 0) {
            fprintf(stderr, "cannot start a thread\n");
            exit(EXIT_FAILURE);
        }
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(clients[i].thread, NULL);
    }
    workload_release(&workload);
    thimble_engine_destroy(engine);
    printf("%d threads made %d runs each, with identical results\n", THREADS,
           CONTEXTS_IN_TURN * RUNS_PER_CONTEXT);
    return EXIT_SUCCESS;
}
