// Generates what kernels/fourier.cu needs.
#include "base/element.h"
#include "builder/ir/algorithms/fourier.h"
#include "builder/targets/cuda/algorithms/algorithms.h"

enum {
    BATCH_NUMBERS = 512, // short lines share a block up to this
    LONGEST_WHOLE_LINE = 2048,
    USUAL_SHARED_BYTES = 48 * 1024, // for a length that may be any
    SPILLING_BLOCKS_PER_MULTIPROCESSOR = 4
};

typedef struct FourierLowering {
    const Lowering *lowering;
    const Node *node;
    const Expr *const *arguments;
    const Expr *lines;
    const Expr *height;
    Tensor *matrices;
    Tensor *filter;
} FourierLowering;

typedef struct FourierStage {
    const char *name;
    const char *description;
    const Expr *length;
    const Expr *count; // of lines
    bool may_pad;
} FourierStage;

// A divisor with only small factors, near the square root if there is one; or 1.
static const Expr *choose_height(const Expr *length) {
    static const int HEIGHTS[] = {2,  3,   5,   7,   10,  16,  25,  32,  49,  64,
                                  81, 100, 128, 225, 256, 400, 512, 625, 1024};
    Graph *graph = length->graph;
    const Expr *height = expr_integer(graph, 1);
    for (size_t i = 0; i < COUNT_OF(HEIGHTS) && !(length->contents & HAS_REPEAT_INDEX); i++) {
        const Expr *next = expr_integer(graph, HEIGHTS[i]);
        const Expr *least =
            expr_max(expr_times(next, HEIGHTS[i] / 2), expr_integer(graph, LONGEST_WHOLE_LINE));
        height = expr_select(
            expr_and(expr_less(least, length), expr_not(expr_modulo(length, next))), next, height);
    }
    return height;
}

static void define_signal(Kernel *kernel, const FourierLowering *transform) {
    static const char *const SIZES[FOURIER_ARGUMENTS] = {
        [FOURIER_FRAMES] = "frames",   [FOURIER_INNER] = "inner", [FOURIER_LENGTH] = "length",
        [FOURIER_SAMPLES] = "samples", [FOURIER_HOP] = "hop",     [FOURIER_BINS] = "bins"};
    const Expr *const *arguments = transform->arguments;
    Tensor *const *inputs = transform->node->opaque->inputs.items;
    Tensor *result = transform->node->outputs[0];
    kernel_define_type(kernel, "Real", element_type_name(result->type));
    kernel_define(kernel, "INPUT_PARTS", (int)arguments[FOURIER_INPUT_PARTS]->max);
    kernel_define(kernel, "OUTPUT_PARTS", (int)arguments[FOURIER_OUTPUT_PARTS]->max);
    kernel_define(kernel, "IS_INVERSE", (int)arguments[FOURIER_IS_INVERSE]->max);
    for (int i = FOURIER_FRAMES; i <= FOURIER_BINS; i++) {
        kernel_define_size(kernel, SIZES[i], arguments[i]);
    }
    kernel_define_size(kernel, "lines", transform->lines);
    kernel_assume_small(kernel, shape_element_count(result->graph, &inputs[0]->shape));
    kernel_assume_small(kernel,
                        expr_times(expr_multiply(transform->lines, arguments[FOURIER_LENGTH]), 2));
    define_pointer(kernel, "const Real *signal()", plain_operand(inputs[0]));
    define_pointer(kernel, "const Real *window()", inputs[1] ? plain_operand(inputs[1]) : NULL);
    define_written_pointer(kernel, "Real *result()", result);
}

static void lower_stage(const FourierLowering *transform, FourierStage stage) {
    const DeviceTraits *device = transform->lowering->device;
    Graph *graph = transform->lowering->graph;
    thimble_type type = transform->node->outputs[0]->type;
    const Expr *one = expr_integer(graph, 1);
    const Expr *batch = expr_max(
        expr_floor_divide(expr_integer(graph, BATCH_NUMBERS), expr_over_all_rounds(stage.length)),
        one);
    const Expr *room =
        expr_multiply(batch, stage.may_pad ? fourier_room(stage.length) : stage.length);
    int64_t pair_bytes = 4 * (int64_t)type_size(type);
    bool is_fixed = expr_is_constant(room);
    int64_t capacity = (is_fixed ? device->shared_bytes : USUAL_SHARED_BYTES) / pair_bytes;
    bool may_spill = room->max > capacity;
    const Expr *blocks = expr_ceil_divide(expr_over_all_rounds(stage.count), batch);
    Tensor *spill = NULL;
    if (may_spill) {
        const Expr *spills = expr_less(expr_integer(graph, capacity), room);
        const Expr *most = expr_integer(graph, (int64_t)SPILLING_BLOCKS_PER_MULTIPROCESSOR *
                                                   device->multiprocessors);
        blocks = expr_select(spills, expr_min(blocks, most), blocks);
        spill = scratch_vector(type, expr_select(spills, expr_times(expr_multiply(blocks, room), 4),
                                                 expr_integer(graph, 0)));
    }
    capacity = !is_fixed ? capacity : may_spill ? 0 : room->max;

    Kernel kernel = kernel_begin(transform->lowering, transform->node);
    kernel_define_as(&kernel, "FourierStage", "stage", stage.name);
    define_signal(&kernel, transform);
    kernel_define(&kernel, "MAY_PAD", stage.may_pad);
    kernel_define(&kernel, "MAY_SPILL", may_spill);
    kernel_define(&kernel, "CAPACITY", (int)capacity);
    kernel_define_size(&kernel, "height", transform->height);
    kernel_define_size(&kernel, "batch", batch);
    kernel_define_size(&kernel, "blocks", blocks);
    kernel_assume_small(&kernel, expr_times(room, 2));
    define_written_pointer(&kernel, "Real *matrices()", transform->matrices);
    define_written_pointer(&kernel, "Real *filter()", transform->filter);
    define_written_pointer(&kernel, "Real *spill()", spill);
    int threads = is_fixed && room->max <= BATCH_NUMBERS ? 128 : 256;
    kernel_launch(&kernel, &(KernelLaunch){"fourier", stage.description, blocks, threads,
                                           (int)(capacity * pair_bytes)});
}

void cuda_lower_fourier(const Lowering *lowering, const Node *node) {
    const Expr *const *arguments = node->opaque->arguments.items;
    const Expr *length = arguments[FOURIER_LENGTH];
    const Expr *one = expr_integer(lowering->graph, 1);
    thimble_type type = node->outputs[0]->type;
    FourierLowering transform = {lowering, node, arguments,
                                 expr_product(lowering->graph, arguments, FOURIER_LENGTH),
                                 choose_height(length)};
    if (transform.lines->max == 0) {
        return;
    }
    const Expr *width = expr_floor_divide(length, transform.height);
    if (transform.height != one) {
        const Expr *lines = expr_multiply(transform.lines, expr_less(one, transform.height));
        transform.matrices = scratch_vector(type, expr_times(expr_multiply(lines, length), 2));
        lower_stage(&transform, (FourierStage){"COLUMNS", "fft, columns", transform.height,
                                               expr_multiply(lines, width)});
    }
    bool may_pad = fourier_room(width) != width;
    if (may_pad) {
        transform.filter = scratch_vector(type, expr_times(fourier_room(width), 2));
        lower_stage(&transform, (FourierStage){"FILTER", "fft, chirp", width, one, true});
    }
    lower_stage(&transform,
                (FourierStage){"ROWS", "fft", width,
                               expr_multiply(transform.lines, transform.height), may_pad});
}
