// Continues a list of token ids, with the key-value cache kept in the context.
//
//   build/thimble build model.onnx --generate --context 2048 -o model.engine
//   build/examples/generate model.engine COUNT ID...
#include <thimble/runtime.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_ID = 3 // among the arguments
};

static thimble_error error;

static void check(thimble_status status) {
    if (status != THIMBLE_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

typedef struct Model {
    thimble_context *context;
    int ids; // these two are the indices of an input and an output
    int next_token;
    int64_t piece; // the most ids in one run
} Model;

static Model open_model(const thimble_engine *engine) {
    Model model = {0};
    check(thimble_context_create(engine, NULL, &model.context, &error));
    check(thimble_engine_find_input(engine, "input_ids", &model.ids, &error));
    check(thimble_engine_find_output(engine, "next_token", &model.next_token, &error));
    const thimble_engine_info *info = thimble_engine_get_info(engine);
    int last_profile = info->profile_count - 1;
    model.piece = info->ranges[last_profile * info->input_count + model.ids].max.dims[1];

    // With no row of settings, the engine picks the likeliest token.
    int sampling = 0;
    const thimble_tensor greedy = {THIMBLE_FLOAT32, {2, {0, THIMBLE_SAMPLING_COUNT}}};
    check(thimble_engine_find_input(engine, "sampling", &sampling, &error));
    check(thimble_context_set_input(model.context, sampling, &greedy, &error));
    return model;
}

// Adds the ids to the cache, a piece at a time, and returns the one that follows them.
static int64_t read_ids(const Model *model, const int64_t *ids, int64_t count) {
    for (int64_t done = 0; done < count; done += model->piece) {
        int64_t size = count - done < model->piece ? count - done : model->piece;
        const thimble_tensor piece = {THIMBLE_INT64, {2, {1, size}}, THIMBLE_HOST, ids + done};
        check(thimble_context_set_input(model->context, model->ids, &piece, &error));
        check(thimble_context_run(model->context, NULL, &error));
    }
    thimble_tensor next;
    check(thimble_context_get_output(model->context, model->next_token, &next, &error));
    return *(const int64_t *)next.data;
}

int main(int count, char **arguments) {
    int64_t *ids = count > FIRST_ID ? calloc((size_t)count, sizeof *ids) : NULL;
    if (!ids) {
        fprintf(stderr, "usage: generate ENGINE COUNT ID...\n");
        return 2;
    }
    int64_t id_count = count - FIRST_ID;
    for (int i = 0; i < id_count; i++) {
        ids[i] = strtoll(arguments[FIRST_ID + i], NULL, 10);
    }
    thimble_engine *engine = NULL;
    check(thimble_engine_load(arguments[1], NULL, &engine, &error));
    const Model model = open_model(engine);

    for (long left = strtol(arguments[2], NULL, 10); left > 0; left--, id_count = 1) {
        ids[0] = read_ids(&model, ids, id_count);
        printf("%" PRId64 " ", ids[0]);
    }
    thimble_memory_use use = thimble_engine_memory_use(engine);
    printf("\n%" PRId64 " tokens in the cache; used %" PRId64 " bytes\n",
           thimble_context_state_length(model.context), use.total_peak + use.mapped);
    thimble_context_destroy(model.context);
    thimble_engine_destroy(engine);
    free(ids);
    return EXIT_SUCCESS;
}
