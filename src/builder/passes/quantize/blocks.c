#include "builder/passes/quantize/blocks.h"

#include "base/element.h"
#include "builder/ir/interpreter.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    BITS = 4,
    ZERO = 8,
    BLOCK_WORDS = USUAL_BLOCK * BITS / CODE_WORD_BITS,
    LINES_AT_ONCE = 16 // the loops over them become vectors
};

// Where a block's weight of greatest magnitude may go, in steps below the zero. Beyond 8 it is
// clipped, for finer steps.
static const float REACHES[] = {8, 7, 7.33F, 7.67F, 8.33F, 8.67F};

static const float LEAST_IMPORTANCE = 0.3F;

typedef float Lines[LINES_AT_ONCE];

typedef struct BlockRounder {
    int line_axis;
    int64_t lines;
    int64_t depth;
    int64_t blocks;
    uint32_t *words;
    float *scales;
    bool are_finite;
    // Whole rows of the weights, as they come.
    float *strip;
    int64_t row_length;
    int64_t first_row;
    size_t capacity;
    size_t filled;
} BlockRounder;

static inline float nearest_step(float steps) {
    const float rounder = 0x1.8p23F; // floats near it are whole numbers
    steps = steps > -ZERO ? steps : -ZERO;
    steps = steps < ZERO - 1 ? steps : ZERO - 1;
    return (steps + rounder) - rounder;
}

// Tries each reach with the scale that fits its codes best. A large weight counts for more, since
// a network depends most on those. The weights are in units of their block's extreme.
static void choose_scales(Lines *weights, Lines scales) {
    Lines best = {0};
    for (size_t reach = 0; reach < COUNT_OF(REACHES); reach++) {
        Lines matches = {0};
        Lines squares = {0};
        for (int k = 0; k < USUAL_BLOCK; k++) {
            for (int i = 0; i < LINES_AT_ONCE; i++) {
                float weight = weights[k][i];
                float step = nearest_step(weight * -REACHES[reach]);
                float counted = step * (LEAST_IMPORTANCE + weight * weight);
                matches[i] += counted * weight;
                squares[i] += counted * step;
            }
        }
        for (int i = 0; i < LINES_AT_ONCE; i++) {
            if (matches[i] * matches[i] > best[i] * squares[i]) {
                scales[i] = matches[i] / squares[i];
                best[i] = scales[i] * matches[i];
            }
        }
    }
}

// A half if that is close enough, so that the engine can store halves.
static float rounded_scale(float scale) {
    float half = float16_to_float(float_to_float16(scale));
    return fabsf(half - scale) <= fabsf(scale) / 32 ? half : scale;
}

static void round_block(BlockRounder *rounder, int64_t first_line, int64_t block) {
    int64_t first_k = block * USUAL_BLOCK;
    int count = (int)fmin(LINES_AT_ONCE, (double)(rounder->lines - first_line));
    int length = (int)fmin(USUAL_BLOCK, (double)(rounder->depth - first_k));
    int64_t line_step = rounder->line_axis == 0 ? rounder->row_length : 1;
    int64_t k_step = rounder->line_axis == 0 ? 1 : rounder->row_length;
    const float *corner = rounder->strip + (rounder->line_axis == 0 ? first_k : first_line);

    Lines weights[USUAL_BLOCK] = {{0}};
    Lines extremes = {0};
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < length; k++) {
            float weight = corner[i * line_step + k * k_step];
            rounder->are_finite &= fabsf(weight) <= FLT_MAX;
            extremes[i] = fabsf(weight) > fabsf(extremes[i]) ? weight : extremes[i];
        }
        for (int k = 0; k < length && extremes[i] != 0; k++) {
            weights[k][i] = corner[i * line_step + k * k_step] / extremes[i];
        }
    }
    Lines scales = {0};
    choose_scales(weights, scales);
    for (int i = 0; i < count; i++) {
        int64_t number = (first_line + i) * rounder->blocks + block;
        float scale = rounded_scale(scales[i] * extremes[i]);
        float steps = scale != 0 ? extremes[i] / scale : 0;
        rounder->scales[number] = scale;
        uint32_t *words = memset(rounder->words + number * BLOCK_WORDS, 0, USUAL_BLOCK * BITS / 8);
        for (int k = 0; k < USUAL_BLOCK; k++) {
            uint32_t code = (uint32_t)(nearest_step(weights[k][i] * steps) + ZERO);
            words[k * BITS / CODE_WORD_BITS] |= code << k * BITS % CODE_WORD_BITS;
        }
    }
}

static void round_strip(BlockRounder *rounder) {
    if (rounder->line_axis == 0) {
        for (int64_t block = 0; block < rounder->blocks; block++) {
            round_block(rounder, rounder->first_row, block);
        }
    } else {
        for (int64_t line = 0; line < rounder->lines; line += LINES_AT_ONCE) {
            round_block(rounder, line, rounder->first_row / USUAL_BLOCK);
        }
    }
    rounder->first_row += (int64_t)rounder->filled / rounder->row_length;
    rounder->filled = 0;
}

static void take_weights(void *user, const void *elements, size_t count) {
    BlockRounder *rounder = user;
    for (const float *next = elements; count > 0;) {
        size_t room = rounder->capacity - rounder->filled;
        size_t taken = count < room ? count : room;
        memcpy(rounder->strip + rounder->filled, next, taken * sizeof(float));
        rounder->filled += taken;
        next += taken;
        count -= taken;
        if (rounder->filled == rounder->capacity) {
            round_strip(rounder);
        }
    }
}

static Tensor *literal_of_lines(const Tensor *weights, const BlockRounder *rounder,
                                thimble_type type, const void *elements, int64_t for_block) {
    int64_t dims[] = {rounder->lines, rounder->blocks * for_block, 1};
    Shape shape = shape_from_dims(weights->graph, dims, COUNT_OF(dims));
    Source source = source_from_bytes(elements, (size_t)(dims[0] * dims[1]) * type_size(type));
    return graph_literal(weights->graph, weights->name, type, &shape, &source, 0);
}

const QuantizedMatrix *quantize_in_blocks(Tensor *weights, int line_axis) {
    Work *work = weights->graph->work;
    BlockRounder rounder = {.line_axis = line_axis,
                            .lines = weights->shape.dims[line_axis]->max,
                            .depth = weights->shape.dims[1 - line_axis]->max,
                            .are_finite = true,
                            .row_length = weights->shape.dims[1]->max};
    rounder.blocks = (rounder.depth + USUAL_BLOCK - 1) / USUAL_BLOCK;
    size_t blocks = (size_t)(rounder.lines * rounder.blocks);
    rounder.words = work_borrow(work, blocks * BLOCK_WORDS * sizeof(uint32_t));
    rounder.scales = work_borrow(work, blocks * sizeof(float));
    rounder.capacity = (size_t)rounder.row_length * (line_axis == 0 ? LINES_AT_ONCE : USUAL_BLOCK);
    rounder.strip = work_borrow(work, rounder.capacity * sizeof(float));
    evaluate_constant(weights, THIMBLE_FLOAT32, take_weights, &rounder);
    if (rounder.filled > 0) {
        round_strip(&rounder);
    }
    work_give_back(work, rounder.strip);
    if (!rounder.are_finite) {
        return NULL;
    }
    weights->graph->has_int4_weights = true;
    QuantizedMatrix matrix = {
        .bits = BITS, .block = USUAL_BLOCK, .lines = rounder.lines, .lanes = 1, .zero = ZERO};
    matrix.words = literal_of_lines(weights, &rounder, THIMBLE_UINT32, rounder.words, BLOCK_WORDS);
    matrix.scales = literal_of_lines(weights, &rounder, THIMBLE_FLOAT32, rounder.scales, 1);
    return quantized_matrix(matrix);
}
