// The passes, one in each file. stages/pass_order.c has their order.
#ifndef THIMBLE_BUILDER_PASSES_PASSES_H
#define THIMBLE_BUILDER_PASSES_PASSES_H

#include "builder/plan/target.h"

// Fails if one of the graph's patterns names none of its nodes. Call it before the passes.
void check_fp32_patterns(Graph *graph);
// Whether one of those patterns names one of the model's nodes that this one computes.
bool is_named_for_fp32(const Graph *graph, const Node *node);
// Keeps in FP32 what a mostly FP16 model computes in float32. Call it before the passes.
void keep_declared_fp32(Graph *graph);

// The parts of choose_precision that mark what float16 cannot hold.
void keep_integers(Graph *graph);
void keep_coordinates(Graph *graph);
void keep_faint_weights(Graph *graph);
void keep_masks(Graph *graph);

typedef void Pass(Graph *graph, const Target *target);

Pass remove_dead_nodes;
Pass read_quantized_weights;
Pass tie_tables;
Pass settle_checks;
Pass drop_operand_casts;
Pass mark_exact_convs;
Pass keep_bytes;
Pass multiply_bytes;
Pass shape_reductions;
Pass join_in_outputs;
Pass inline_views;
Pass share_equal_maps;
Pass hoist_scales;
Pass fuse_epilogues;
Pass fold_channel_scales;
Pass fold_byte_epilogues;
Pass merge_matmuls;
Pass keep_fp32;
Pass keep_merged_plain;
Pass unfold_patches;
Pass choose_precision;
Pass choose_state_types;
Pass fuse_maps;
Pass merge_reductions;
Pass merge_quantizers;
Pass silu_by_tanh;
Pass absorb_input_maps;

#endif
