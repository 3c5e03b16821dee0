// Choosing a layout for a product's weights, and packing them into it.
#ifndef THIMBLE_BUILDER_TARGETS_CPU_WEIGHTS_H
#define THIMBLE_BUILDER_TARGETS_CPU_WEIGHTS_H

#include "builder/ir/quantized.h"
#include "builder/plan/plan_builder.h"
#include "format/cpu_launch.h"

// The right side of a product, as a convolution has it.
typedef struct Filter {
    const Expr *value; // over shape_indices(&shape)
    Shape shape;       // outputs, inputs of one group, taps; all fixed
    int64_t groups;
    bool has_bytes;   // see has_byte_weights
    bool meets_bytes; // see is_byte_product
} Filter;

typedef struct PackedWeights {
    CpuWeightLayout layout;
    thimble_type type;
    uint32_t buffer;
    const QuantizedMatrix *codes; // of CPU_WEIGHTS_CODES
    Filter filter;                // of the other packed layouts
} PackedWeights;

// Constants are packed into the engine. Anything else gets a launch that packs it on each run.
PackedWeights pack_weights(PlanBuilder *plan, const Filter *filter);

// Whether the kernels round what they multiply by these.
bool rounds_input(const QuantizedMatrix *matrix);

// Of a matmul; its value is NULL unless the weights are one constant matrix.
Filter matmul_filter(const Node *matmul);
// See Target.packed_weight.
const Expr *cpu_packed_weight(const Target *target, const Node *matmul);

#endif
