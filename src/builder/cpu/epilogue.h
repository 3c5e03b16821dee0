// Splitting a product's epilogue into what the kernels have built in and the rest.
#ifndef THIMBLE_BUILDER_CPU_EPILOGUE_H
#define THIMBLE_BUILDER_CPU_EPILOGUE_H

#include "builder/cpu/formula.h"

// The output is rest(clamp(sum + bias + residual, low, high)).
typedef struct Epilogue {
    Tensor *bias;     // or NULL
    Tensor *residual; // or NULL
    const Expr *low;
    const Expr *high;
    Formula rest;
    bool sums_in_output;
} Epilogue;

Epilogue split_epilogue(PlanBuilder *plan, const Node *node, int channel_axis);
// Such as " + bias + clamp", for the kernel's description.
const char *describe_epilogue(const Epilogue *epilogue);

#endif
