// Splitting a product's epilogue into what the kernels have built in and the rest.
#ifndef THIMBLE_BUILDER_TARGETS_CPU_EPILOGUE_H
#define THIMBLE_BUILDER_TARGETS_CPU_EPILOGUE_H

#include "builder/targets/cpu/formula.h"
#include "builder/targets/cpu/weights.h"

// clamp(x * factor, low, high)
typedef struct Scaling {
    float factor;
    float low;
    float high;
} Scaling;

// The steps that only a product of bytes has, as in a CpuByteProduct.
typedef struct ByteSteps {
    bool rounds;
    Scaling inner;
    float inner_step;
    Tensor *residual; // or NULL
    int residual_zero;
    float residual_scale;
    float factor;
    bool quantizes;
} ByteSteps;

// The output is rest(clamp(sum * scale + bias + residual, low, high)).
typedef struct Epilogue {
    Tensor *scale; // each of the three may be NULL
    Tensor *bias;
    Tensor *residual;
    float low;
    float high;
    ByteSteps bytes;
    Formula rest;
    bool sums_in_output;
} Epilogue;

Epilogue split_epilogue(PlanBuilder *plan, const Node *node, int channel_axis,
                        const PackedWeights *weights);
// Such as " + bias + clamp", for the kernel's description.
const char *describe_epilogue(const Epilogue *epilogue);

#endif
