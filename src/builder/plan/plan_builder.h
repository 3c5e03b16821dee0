// What a back end uses to turn nodes into the steps of a plan.
#ifndef THIMBLE_BUILDER_PLAN_PLAN_BUILDER_H
#define THIMBLE_BUILDER_PLAN_PLAN_BUILDER_H

#include "builder/plan/device_sizes.h"
#include "builder/plan/size_table.h"
#include "builder/plan/weight_table.h"

typedef struct PlanBuilder PlanBuilder;
typedef struct Target Target;
typedef LIST(uint32_t) WordList;

// `size` satisfies expr_is_size.
SizeId plan_size(PlanBuilder *plan, const Expr *size);
// A size's value at the shapes, and in the round of a repeat, that kernels are being chosen for.
int64_t plan_estimate(const PlanBuilder *plan, const Expr *size);
// The same, or more if the size may be far larger: for a choice that costs little where the size is
// small, and much where it is large.
int64_t plan_high_estimate(const PlanBuilder *plan, const Expr *size);
// A value that it never exceeds in this profile.
int64_t plan_bound(const PlanBuilder *plan, const Expr *size);
// The graph's node that is this many after the one being lowered, or before it. NULL if there is
// none, or if that one is lowered on its own.
const Node *plan_node_at(const PlanBuilder *plan, int distance);
bool plan_has_buffer(const PlanBuilder *plan, const Tensor *tensor);
// The sizes that a kernel must read from device memory, as of the node being lowered.
const DeviceSizes *plan_device_sizes(const PlanBuilder *plan);
// The buffer that holds a tensor; a constant becomes a weight of the engine. A map's output may
// share the buffer of a tensor that the map reads only at the offsets where it writes.
uint32_t plan_buffer(PlanBuilder *plan, Tensor *tensor);
// A buffer that lives from the first to the last launch that names it.
uint32_t plan_scratch(PlanBuilder *plan, const Expr *bytes, bool per_thread);
// Makes that the buffer of a tensor that has none yet.
void plan_assign_buffer(PlanBuilder *plan, const Tensor *tensor, uint32_t buffer);
// Adds a step for the node being lowered. The lists become the plan's.
void plan_launch(PlanBuilder *plan, const char *kernel, WordList operands, WordList words);
// Whether the last step is a launch that the next one of the node being lowered may run beside.
bool plan_may_join(const PlanBuilder *plan);
// Replaces that step with a launch that does the work of both.
void plan_joint_launch(PlanBuilder *plan, const char *kernel, WordList operands, WordList words);

// Adds a step for a call, on the host, of the plugin with this name.
void plan_plugin_call(PlanBuilder *plan, const char *name, WordList operands, WordList words);
// Adds to the latest step's floors those of `node`, a part of the one being lowered.
void plan_count_effort(PlanBuilder *plan, const Node *node);
// The same, if the step has none yet. That is done for each whole node.
void plan_default_effort(PlanBuilder *plan, const Node *node);

// What all the programs of an engine share.
typedef struct PlanTables {
    SizeTable sizes;
    WeightTable resident;
    WeightTable streamed;
    LIST(PlanCheck) checks;
    Table check_numbers;
    NameList unbounded_sizes; // that any buffer follows
} PlanTables;

PlanTables plan_tables_create(Work *work);
// Lowers the graph's nodes, with kernels chosen for `opt`. The placement order is found at
// `largest`.
PlanProgram build_program(Graph *graph, Target *target, PlanTables *tables, const SymbolValues *opt,
                          const SymbolValues *largest, const SymbolValues *bounds);

// One that only answers questions, at the typical shapes, for choices that come before any plan.
PlanBuilder *plan_for_estimates(Graph *graph);

// What a node's launches take beside its own tensors.
typedef struct NodeNeeds {
    TensorList weights; // as the back end packs them
    int64_t scratch_bytes;
    const Expr *scratch; // the same at any sizes
    int launches;
} NodeNeeds;

// Finds that by lowering the node, so the target cannot then be used for an engine. A group must be
// one that the target fuses.
NodeNeeds measure_node(Target *target, const Node *node, int threads, const SymbolValues *symbols);

#endif
