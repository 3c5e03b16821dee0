// The graph: tensors, and the nodes that compute them.
#ifndef THIMBLE_BUILDER_IR_GRAPH_H
#define THIMBLE_BUILDER_IR_GRAPH_H

#include "base/file.h"
#include "builder/ir/expr.h"
#include "format/plan.h"

typedef struct Node Node;

enum {
    MAX_FOLDED_ELEMENTS = 64, // tensors up to this size keep an expression for each element
    MAX_MAP_OUTPUTS = 4,
    MAX_NODE_OUTPUTS = 8,
    MAX_NODE_TENSORS = 32,  // that one node may read
    MAX_NODE_ORIGINS = 256, // that one node lists
    MAX_SPATIAL_RANK = 3,
    MAX_DIMENSION = INT32_MAX
};

typedef struct Shape {
    int rank;
    const Expr *dims[MAX_RANK];
} Shape;

struct Tensor {
    Graph *graph;
    int id; // below graph->tensor_count, in order of creation
    const char *name;
    thimble_type type; // what the model says
    Shape shape;

    Node *producer;         // NULL for an input or a literal
    int input_index;        // or -1
    int output_index;       // or -1
    const char **dim_names; // only of an input or output; NULL for an axis that has none
    bool only_grows;        // an input that is a cache: all of it is in use, and runs append to it

    // A constant can be computed while building: it is a literal, or a map of constants. Such a map
    // is a recipe, which is evaluated only when its values are asked for.
    bool is_constant;
    struct Constant *constant; // see constant_of in folding.h
    // Row-major, if the tensor is small and every element is a size (see expr_is_size).
    const Expr *const *elements;
    // Of an input; see graph_use_input.
    bool is_always_read;
    const Expr *mismatches;
    bool is_optional;            // a run may leave it out, and then `mismatches` is 1
    struct StatedValues *values; // of an input whose profiles give the range of its values

    // If set, this only stands for a value that is no one tensor; see onnx/values/compound.h.
    const struct Compound *compound;
    const Expr *varying_rank; // of an output: how many of its axes it has in a run; the rest are 1

    // What the passes must respect.
    bool is_plain;  // an opaque node reads or writes it, so it stays row-major and in its own type
    bool is_frozen; // of a variable or a size (see control.h), a state or a check: it stays
    struct State *state;   // if set, a context keeps it from run to run; see state.h
    bool is_decoded_input; // from a camera's bytes; a product computes it as it reads, if it can
    struct Check *check;   // if set, this is that check's slot; see checks.h

    // Its precision.
    bool keeps_fp32;    // the caller asked for that, or calibration or a pass found the need
    bool stays_float;   // the build does not quantise it, though it may be FP16
    bool is_coordinate; // stored in FP32 for its digits, though a layer may read a halved copy
    bool may_be_huge;   // stays FP32 even as an operand: it keeps_fp32, or holds a mask
    thimble_type stored_type;

    // Its place in memory; see layout.h.
    int order[MAX_RANK];       // its axes, outermost first
    int row_alignment;         // the innermost axis is padded to a multiple of this many elements
    const struct Ring *ring;   // if set, only the latest rows are stored
    const struct Band *band;   // if set, only this part is stored
    const struct Slice *slice; // if set, it is stored in another tensor
    bool is_streamed;          // a constant that is read from the file each time that it is needed
    bool lasts_one_round;      // of a repeat: no round reads what an earlier one wrote
};

typedef LIST(Tensor *) TensorList;

typedef struct StatedValues {
    thimble_shape_range range; // over all profiles, with an "axis" for each element
    bool is_used;
} StatedValues;

typedef enum NodeKind {
    // Evaluates expressions at each point of a domain. Views, concatenations, gathers, pooling and
    // normalisations are all maps.
    NODE_MAP,
    // Domain: batch axes, M, N, K. `left` and `right` are over that domain, and K is summed.
    NODE_MATMUL,
    // Domain: batch, output channels, output positions. `left` is over the axes of conv.input and
    // `right` over those of conv.weights.
    NODE_CONV,
    // A plugin or an algorithm computes the outputs from `opaque->inputs`. Its values are
    // stand-ins.
    NODE_OPAQUE,
    // Several of the above; see group.h. The passes never meet one.
    NODE_GROUP
} NodeKind;

typedef struct Convolution {
    Shape input;   // batch, channels, positions
    Shape weights; // output channels, channels of one group, taps; all fixed
    int64_t groups;
    int64_t strides[MAX_SPATIAL_RANK];
    int64_t dilations[MAX_SPATIAL_RANK];
    const Expr *pads_before[MAX_SPATIAL_RANK]; // the input is 0 outside its shape
    bool is_exact;                             // its last bits matter; see mark_exact_convs.c
} Convolution;

// The part of one axis that a node computes, in whole-tensor coordinates. NULLs mean all of it.
typedef struct Window {
    const Expr *begin;
    const Expr *extent;
} Window;

typedef struct Band {
    Window windows[MAX_RANK];  // with no NULLs
    const Expr *most_elements; // that it takes in any round; NULL to have that worked out
} Band;

// Consecutive nodes that share a Repeat run `count` times; their windows use `index`.
typedef struct Repeat {
    const Expr *count;
    const Expr *index;
    const struct Repeat *outer;
    bool is_branch; // see branches.h
} Repeat;

typedef LIST(const char *) NameList;

struct Node {
    NodeKind kind;
    NameList origins; // the model's nodes that it computes

    // Axis k of the domain is axis k of each output; any further axes are reduced. Reductions in
    // `values` run over all the axes in `reduced`, and may be nested. An output either has size 1
    // on all of those, or, like a softmax, has the domain's whole extent; all outputs agree.
    int axis_count;
    const Expr *extents[MAX_AXES];
    uint32_t reduced;

    int output_count; // 1 unless it is a map
    Tensor *outputs[MAX_NODE_OUTPUTS];
    const Expr *values[MAX_NODE_OUTPUTS]; // after a product, its epilogue on OP_ACCUMULATOR

    const Expr *left;
    const Expr *right;
    Convolution conv;
    const struct OpaqueCall *opaque;
    struct Group *group;

    Window windows[MAX_AXES]; // never on a reduced axis, nor on the channels of a grouped conv
    const Repeat *repeat;
    const Expr *sets_symbol; // its output is one integer, which the host reads back into this
    Tensor *generator;       // its output is a key that it draws from this slot; see random.h
    int64_t typical_round;   // one in which its window is full
    bool saves_scratch;      // even where more would be faster
    int band_thrift;         // of a group; see plan/group_bands.h
    bool joins_previous; // it may share a launch with the node before, and with those that joins
    bool fetches_rows;   // it gathers rows of a streamed table, so only those are read
};

typedef LIST(Node *) NodeList;

typedef struct Symbol {
    const char *name;
    const Expr *expr;
    bool is_repeat_index; // or anything else that changes during a run
    int64_t min;
    int64_t max;
    int64_t typical;   // its size in the first profile's opt shapes, or a guess; the import sets it
    const Expr *bound; // of one that changes during a run: a size that does not
    // The rest is for a size that comes from data; see computed_sizes.h.
    bool is_unbounded; // then `bound` is the symbol itself
    bool takes_bound;  // the caller may state one for its name
    bool is_checked;   // the data may put it outside its range
    const Expr *value; // what it is set to, if that happens once in each run
} Symbol;

typedef struct SizeBound {
    const char *name;
    int64_t max;
    bool is_offered; // the model need not have such a size
} SizeBound;

typedef LIST(SizeBound) SizeBoundList;

typedef struct Constraint {
    const Expr *left;
    const Expr *right;
    ConstraintKind kind;
    const char *node;
    const char *subject;
    const Repeat *repeat; // the loop in which it arose; it need not hold if that does not run
} Constraint;

struct Graph {
    Work *work;
    TensorList inputs;
    TensorList outputs;
    LIST(struct State *) states;
    bool keeps_fp32_states; // the caller has asked for FP32 by name
    NodeList nodes;         // in running order
    LIST(Symbol) symbols;
    LIST(Constraint) constraints;
    const struct ReadSize *read_sizes; // see computed_sizes.c; undone with the nodes
    SizeBoundList bounds;              // that the caller has stated
    Table constraint_places;           // finds one in that list without a search
    thimble_precision precision;       // FP32 or FP16, once the model is imported
    thimble_type half_type;   // of its activations; a BF16 build is an FP16 one in all else
    thimble_type weight_type; // likewise of its weights
    NameList fp32_patterns;   // of the nodes that an FP16 build leaves in FP32
    Table least_precisions;   // from the name of a model's node to its thimble_precision
    struct Quantization *quantization; // what the build adds to a model's own; NULL for nothing
    bool epilogues_work_in_place;      // as the target's do
    bool has_int8_weights;
    bool has_int4_weights;
    bool has_int8_activations;
    const char *origin;          // the model's node being lowered; names new nodes and errors
    const char *input_to_pin;    // set with THIMBLE_ERROR_NEEDS_PIN
    const Repeat *repeat;        // that new nodes belong to
    double folding_steps_left;   // see folding.h
    double import_steps_left;    // likewise
    struct Postponed *postponed; // likewise; NULL outside the import
    int64_t loop_effort;         // spent on lowering bodies more than once; see onnx/ops/rounds.h
    int64_t expr_requests;       // whether the expression was new or not
    SymbolValues budgeted; // the shapes at which a budget must hold; set once, for the schedule
    int tensor_count;
    int expr_count;
    struct ExprStore *store;
    Table packed_constants;
    Table branches; // by condition and outer repeat
};

Graph *graph_create(Work *work);
// Fails the build, naming graph->origin if it is set.
_Noreturn void graph_fail(Graph *graph, thimble_status status, const char *format, ...)
    PRINTF_LIKE(3);

// ---- Shapes ----

const Expr *graph_symbol(Graph *graph, const char *name, int64_t min, int64_t max, int64_t typical);
const Expr *graph_add_symbol(Graph *graph, Symbol symbol);
// Each symbol's typical value, for the caller to change.
SymbolValues graph_symbol_values(const Graph *graph);
int64_t budgeted_size(const Expr *size);
const Repeat *graph_repeat(Graph *graph, const Expr *count);

// What is provably false fails the build, and what is unproved is checked when shapes are set.
// `subject` completes "... must be equal" or "... must be at most N". Returns the simpler of the
// two. A side that is data is checked by the run.
const Expr *graph_require_equal(Graph *graph, const Expr *a, const Expr *b, const char *subject);
void graph_require_at_most(Graph *graph, const Expr *a, const Expr *limit, const char *subject);
// At most 0, for an integer that is never negative.
void graph_require_none(const Expr *count, const char *subject);

// The symbol whose setting makes a constraint due, or -1 if the shapes alone decide it.
int constraint_trigger(const Constraint *constraint);
// A run in which the condition holds fails for this reason.
void graph_forbid(const Expr *condition, const char *reason);
// Whether the two are the same, or a constraint makes them so.
bool graph_knows_equal(const Graph *graph, const Expr *a, const Expr *b);
bool graph_knows_at_most(const Graph *graph, const Expr *a, const Expr *limit);

Shape shape_from_dims(Graph *graph, const int64_t *dims, int rank);
const Expr *shape_element_count(Graph *graph, const Shape *shape);
bool shape_is_fixed(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
// Fills indices[axis] with expr_index(axis, dims[axis]).
void shape_indices(const Shape *shape, const Expr **indices);
const char *shape_to_string(Graph *graph, const Shape *shape);

// ---- Tensors and nodes ----

// A row-major tensor with no producer yet.
Tensor *graph_tensor(Graph *graph, thimble_type type, const Shape *shape);
// Another with the same name, types and layout as `model`.
Tensor *graph_tensor_like(const Tensor *model, const Shape *shape);
// The inputs, and then the results of the nodes in running order.
TensorList activations_of(Graph *graph);
// A map that computes `output`, which is not yet among the graph's nodes.
Node *graph_map_node(Tensor *output, const Expr *value);

// Each dimension is a constant or a bare symbol.
Tensor *graph_input(Graph *graph, const char *name, thimble_type type, const Shape *shape);
// Notes that the model reads an input here. One that is empty may differ from the axes that share
// its names, unless a run comes to such a place. Does nothing to any other tensor.
void graph_use_input(Tensor *tensor);
// Whether an empty value of it may so differ.
bool input_may_be_absent(const Tensor *input);
// Adds a copy of `value` as the next output, and returns it. Fusion removes needless copies.
Tensor *graph_output(Graph *graph, const char *name, Tensor *value);
// The source stays open until the engine is written.
Tensor *graph_literal(Graph *graph, const char *name, thimble_type type, const Shape *shape,
                      const Source *source, uint64_t offset);
// A small tensor with one size for each element, row-major.
Tensor *graph_from_elements(Graph *graph, thimble_type type, const Shape *shape,
                            const Expr *const *elements);

// `value` is over shape_indices(shape), and is cast to `type`.
Tensor *graph_map(Graph *graph, thimble_type type, const Shape *shape, const Expr *value);
// A map whose value has reductions over the `reduced` axes of a domain. The result has the domain's
// first `rank` axes, with size 1 where reduced. Indices are expr_index(axis, extents[axis]).
Tensor *graph_reduce(Graph *graph, thimble_type type, int rank, const Expr *const *extents,
                     int axis_count, uint32_t reduced, const Expr *value);
// `shape` is batch axes, M, N. `left` and `right` are loads over shape_indices(shape) and
// expr_index(shape->rank, depth).
Tensor *graph_matmul(Graph *graph, thimble_type type, const Shape *shape, const Expr *depth,
                     const Expr *left, const Expr *right);
// Takes conv->input and conv->weights from the two tensors.
Tensor *graph_conv(Graph *graph, const Shape *shape, Tensor *input, Tensor *weights,
                   const Convolution *conv);

// A constant's `count` elements, row-major.
const Expr *const *evaluate_elements(Tensor *tensor, int count);

#endif
