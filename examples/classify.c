// Builds an engine from the digit model, asks what memory it needs, and runs it on a drawing.
//
//   build/examples/classify examples/digits.onnx digits.engine
#include <thimble/builder.h>
#include <thimble/runtime.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SIDE = 28,
    DIGITS = 10
};

static thimble_error error;

static void check(thimble_status status) {
    if (status != THIMBLE_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

// Done once, perhaps on another machine. A program that only runs engines needs no builder.
static void build_engine(const char *model_path, const char *engine_path) {
    thimble_builder *builder = NULL;
    check(thimble_builder_create(model_path, NULL, &builder, &error));
    const thimble_build_options options = {.device = THIMBLE_DEVICE_AUTO};
    check(thimble_builder_build(builder, &options, engine_path, &error));
    thimble_builder_destroy(builder);
}

// A black bar and a slanted stem, on white.
static void draw_seven(float picture[SIDE][SIDE]) {
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < SIDE; column++) {
            bool on_bar = row >= 6 && row <= 8 && column >= 6 && column <= 21;
            bool on_stem = row > 8 && row <= 24 && abs(column - (24 - row / 2)) <= 1;
            picture[row][column] = on_bar || on_stem ? 0.0F : 1.0F;
        }
    }
}

static void classify(const thimble_engine *engine) {
    float picture[SIDE][SIDE];
    draw_seven(picture);
    const thimble_tensor input = {
        .type = THIMBLE_FLOAT32,
        .shape = {4, {1, 1, SIDE, SIDE}},
        .location = THIMBLE_HOST,
        .data = picture,
    };

    thimble_context *context = NULL;
    thimble_tensor output;
    check(thimble_context_create(engine, NULL, &context, &error));
    check(thimble_context_set_input(context, 0, &input, &error));
    check(thimble_context_run(context, NULL, &error));
    check(thimble_context_get_output(context, 0, &output, &error));

    const float *probabilities = output.data;
    int best = 0;
    for (int digit = 1; digit < DIGITS; digit++) {
        best = probabilities[digit] > probabilities[best] ? digit : best;
    }
    printf("digit %d, with probability %.3f\n", best, probabilities[best]);
    thimble_context_destroy(context);
}

int main(int count, char **arguments) {
    if (count != 3) {
        fprintf(stderr, "usage: classify MODEL.onnx ENGINE\n");
        return 2;
    }
    build_engine(arguments[1], arguments[2]);

    thimble_engine *engine = NULL;
    thimble_memory memory;
    check(thimble_engine_load(arguments[2], NULL, &engine, &error));
    const thimble_usage usage = {.input_owner = THIMBLE_INPUT_OWNER_CALLER};
    check(thimble_engine_predict(engine, &usage, &memory, NULL, &error));
    printf("predicted %" PRId64 " bytes\n", memory.total);

    classify(engine);

    thimble_memory_use use = thimble_engine_memory_use(engine);
    printf("used %" PRId64 " bytes\n", use.total_peak + use.mapped);
    thimble_engine_destroy(engine);
    return EXIT_SUCCESS;
}
