// A back end, as the rest of the builder sees it.
#ifndef THIMBLE_BUILDER_PLAN_TARGET_H
#define THIMBLE_BUILDER_PLAN_TARGET_H

#include "builder/ir/conv_chain.h"
#include "builder/ir/group.h"
#include "builder/plan/plan_builder.h"
#include "format/engine_writer.h"

#include <thimble/builder.h>

typedef enum OperandSide {
    OPERAND_LEFT,
    OPERAND_RIGHT
} OperandSide;

// How much of a group's inner tensors to compute at once; see group_bands.h.
typedef struct BandLimits {
    int64_t elements;
    int64_t rows; // the fewest that its kernels are efficient on, however long they are
} BandLimits;

struct Target {
    thimble_device device;
    // If above 1, a product's operand may have its rows padded to a multiple of this many elements.
    int row_alignment;
    // A product keeps no partial sums in its output, and stores each element once.
    bool epilogues_work_in_place;
    BandLimits band_limits;
    int weight_lanes; // of the quantised matrices that its kernels read; see ir/quantized.h

    // Whether a convolution or matmul should read `operand`, a view, in place of that side. If not,
    // it gets a plain load of a copy: float32 or what the precision pass chooses, channels-last for
    // a convolution and row-major for a matmul. Constant right sides are not asked about. Layouts
    // are final by now.
    bool (*can_read)(const Target *target, const Node *node, OperandSide side, const Expr *operand);
    // A matmul's constant right side, as a load of the copy that its kernel reads; or NULL.
    const Expr *(*packed_weight)(const Target *target, const Node *matmul);
    // Whether it costs a product little to compute a cheap activation of its left side as it reads,
    // which saves storing that. NULL for never.
    bool (*activates_input)(const Node *node);
    // The seconds that one kernel for the chain saves at typical shapes, which may be negative;
    // -INFINITY if it has none. NULL if it has none for any.
    double (*chain_saving)(const Target *target, const ConvChain *chain);
    bool chains_are_whole; // that kernel takes no windows, so it cannot serve a budget
    // Whether a convolution should compute `operand` as it reads, so that the map behind its left
    // side need not run. NULL for never.
    bool (*gains_by_absorbing)(const Target *target, const Node *conv, const Expr *operand);
    // Whether it has one kernel for another kind of group. NULL if it has none for any.
    bool (*can_fuse)(const Target *target, const Node *group);
    // Adds the node's launches. Called once for each profile, with that profile's typical sizes. A
    // group that it cannot fuse comes member by member.
    void (*lower)(Target *target, PlanBuilder *plan, const Node *node);
    // Compiles the kernels and adds them to the engine. NULL if there are none.
    void (*write_code)(Target *target, EngineWriter *writer, PlanTarget *result);
};

static inline bool target_fuses(const Target *target, const Node *group) {
    return group->group->kind == GROUP_CONV_CHAIN ||
           (target->can_fuse && target->can_fuse(target, group));
}

#endif
