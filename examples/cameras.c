// Runs two models on the frames of four cameras, inside one cap on memory.
//
//   build/examples/cameras detector.onnx classifier.onnx 64
//
// The engines take NV12 as a camera gives it. The cameras share each model's weights, and all eight
// contexts share one arena. The frames are made up.
#include <thimble/builder.h>
#include <thimble/runtime.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MODELS = 2,
    CAMERAS = 4,
    FRAMES = 3,
    // For a model that takes any size.
    FRAME_ROWS = 480 * 3 / 2,
    FRAME_COLUMNS = 640
};

typedef struct Model {
    thimble_engine *engine;
    thimble_shape frame_shape;
} Model;

// One model on one camera. It keeps its frame and its results while the others run.
typedef struct Channel {
    thimble_context *context;
    uint8_t *frame;
} Channel;

static thimble_error error;

static void check(thimble_status status) {
    if (status != THIMBLE_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

// Returns the shape of one frame.
static thimble_shape take_nv12(thimble_builder *builder) {
    int count = 0;
    const thimble_port *input = thimble_builder_inputs(builder, &count);
    const char *name = count > 0 ? input->name : "";
    const thimble_input_format format = {
        .layout = THIMBLE_PIXELS_NV12,
        .scale = {1.0F / 255, 1.0F / 255, 1.0F / 255},
    };
    check(thimble_builder_set_input_format(builder, name, &format, &error));

    thimble_shape shape = {3, {1, FRAME_ROWS, FRAME_COLUMNS}};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (input->shape.dims[axis] != THIMBLE_UNKNOWN) {
            shape.dims[axis] = input->shape.dims[axis];
        }
    }
    check(thimble_builder_set_shape(builder, name, &shape, &error));
    return shape;
}

static Model load_model(const char *path, int64_t budget, thimble_pool *pool) {
    Model model = {0};
    thimble_builder *builder = NULL;
    check(thimble_builder_create(path, NULL, &builder, &error));
    model.frame_shape = take_nv12(builder);

    char cache[THIMBLE_PATH_CAPACITY];
    const thimble_build_options options = {
        .budget = budget,
        .threads = 1,
        .cache_directory = thimble_default_cache_directory(cache) ? cache : NULL,
    };
    const thimble_engine_options loading = {.pool = pool};
    check(thimble_builder_load(builder, &options, &loading, &model.engine, &error));
    thimble_builder_destroy(builder);
    return model;
}

// It takes all its memory now, so that a cap that is too small shows at the start.
static Channel open_channel(const Model *model, thimble_arena *arena) {
    Channel channel = {0};
    const thimble_context_options options = {.threads = 1, .arena = arena};
    const thimble_usage usage = {.input_owner = THIMBLE_INPUT_OWNER_CONTEXT};
    void *frame = NULL;
    check(thimble_context_create(model->engine, &options, &channel.context, &error));
    check(thimble_context_reserve(channel.context, &usage, &error));
    check(thimble_context_input_buffer(channel.context, 0, &model->frame_shape, &frame, &error));
    channel.frame = frame;
    return channel;
}

// A real camera's scaler would write here. This draws moving stripes, in the camera's own tint.
static void capture(uint8_t *frame, const thimble_shape *shape, int camera, int time) {
    size_t bytes = (size_t)(shape->dims[0] * shape->dims[1] * shape->dims[2]);
    size_t picture_bytes = (size_t)(shape->dims[1] * shape->dims[2]);
    for (size_t i = 0; i < bytes; i++) {
        bool is_luma = i % picture_bytes < picture_bytes / 3 * 2;
        frame[i] =
            (uint8_t)(is_luma ? i * (size_t)(camera + 1) + (size_t)time : 80 + 32 * (size_t)camera);
    }
}

static void print_strongest(const thimble_context *context) {
    thimble_tensor output;
    check(thimble_context_get_output(context, 0, &output, &error));
    int64_t count = output.type == THIMBLE_FLOAT32;
    for (int axis = 0; axis < output.shape.rank; axis++) {
        count *= output.shape.dims[axis];
    }
    const float *scores = output.data;
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++) {
        best = scores[i] > scores[best] ? i : best;
    }
    if (count > 0) {
        printf("  [%" PRId64 "] %.5f", best, scores[best]);
    }
}

// Each camera could as well have a thread: contexts that share an arena wait for each other.
static void watch(const Model *models, thimble_arena *arena) {
    Channel channels[CAMERAS][MODELS];
    for (int camera = 0; camera < CAMERAS; camera++) {
        for (int i = 0; i < MODELS; i++) {
            channels[camera][i] = open_channel(&models[i], arena);
        }
    }
    for (int time = 0; time < FRAMES; time++) {
        for (int camera = 0; camera < CAMERAS; camera++) {
            printf("frame %d of camera %d:", time, camera);
            for (int i = 0; i < MODELS; i++) {
                const Channel *channel = &channels[camera][i];
                capture(channel->frame, &models[i].frame_shape, camera, time);
                check(thimble_context_run(channel->context, NULL, &error));
                print_strongest(channel->context);
            }
            putchar('\n');
        }
    }
    for (int camera = 0; camera < CAMERAS; camera++) {
        for (int i = 0; i < MODELS; i++) {
            thimble_context_destroy(channels[camera][i].context);
        }
    }
}

int main(int count, char **arguments) {
    double mebibytes = count == 2 + MODELS ? strtod(arguments[1 + MODELS], NULL) : 0;
    if (!(mebibytes > 0 && mebibytes < 1e9)) {
        fprintf(stderr, "usage: cameras FIRST.onnx SECOND.onnx CAP_IN_MIB\n");
        return 2;
    }
    int64_t cap = (int64_t)(mebibytes * (1 << 20));
    thimble_pool *pool = NULL;
    check(thimble_pool_create(&(thimble_pool_options){.total_cap = cap}, &pool, &error));

    // A budget covers an engine with one context. One more share is left for the other contexts.
    Model models[MODELS];
    for (int i = 0; i < MODELS; i++) {
        models[i] = load_model(arguments[1 + i], cap / (MODELS + 1), pool);
    }
    bool is_on_gpu = thimble_engine_get_info(models[0].engine)->device == THIMBLE_DEVICE_CUDA;
    const thimble_arena_options sharing = {is_on_gpu ? THIMBLE_DEVICE : THIMBLE_HOST, .pool = pool};
    thimble_arena *arena = NULL;
    check(thimble_arena_create(&sharing, &arena, &error));

    watch(models, arena);

    thimble_memory_use use = thimble_pool_memory_use(pool);
    printf("used %" PRId64 " of %" PRId64 " bytes\n", use.total_peak + use.mapped, cap);
    thimble_arena_destroy(arena);
    for (int i = 0; i < MODELS; i++) {
        thimble_engine_destroy(models[i].engine);
    }
    thimble_pool_destroy(pool);
    return EXIT_SUCCESS;
}
