// The plan: what the builder decided and the runtime carries out.
#ifndef THIMBLE_FORMAT_PLAN_H
#define THIMBLE_FORMAT_PLAN_H

#include "format/operation.h"

// Buffers in the arena and weights in their section start at multiples of these.
enum {
    ARENA_ALIGNMENT = 256,
    WEIGHT_ALIGNMENT = 256
};

// ---- Sizes: every number that can depend on the input shapes ----

// An index into Plan.sizes.
typedef uint32_t SizeId;

enum {
    MOST_SIZE_ELEMENTS = 64
};

// OP_CONSTANT, OP_SYMBOL, or an operation with an arity whose arguments come before it. Only a
// forecast has OP_LOAD, whose value is an input times MOST_SIZE_ELEMENTS, plus one of its elements.
typedef struct PlanSize {
    Operation op;
    ValueType type;
    SizeId arguments[3];
    Value value; // the constant, or the index into Plan.symbols
} PlanSize;

// A dynamic dimension, taken from one axis of one input; or a number that changes during a run: the
// index of a repeat, which is 0 outside it, or a size that a step reads back.
typedef struct PlanSymbol {
    bool is_repeat_index;
    uint32_t input;
    uint32_t axis;
    bool is_unbounded; // each run starts with it at 0
    // It counts the input's axes that differ from their namesakes, or is 1 if that is left out.
    bool is_mismatch;
    uint32_t forecast; // if not 0, a run will set it to this size less 1
} PlanSymbol;

typedef enum ConstraintKind {
    CONSTRAINT_EQUAL,   // left == right
    CONSTRAINT_AT_MOST, // left <= right
    CONSTRAINT_FORBIDS, // likewise, and the subject is the whole reason
    CONSTRAINT_KIND_COUNT
} ConstraintKind;

// Shapes are refused unless it holds. Constraints are in the model's order, and the first to fail
// is reported.
typedef struct PlanConstraint {
    SizeId left;
    SizeId right;
    ConstraintKind kind;
    // If not 0, it is checked not when shapes are set, but whenever a run sets this symbol less 1.
    uint32_t checked_at;
    const char *node;
    const char *subject; // such as "the inputs' sizes on axis 2"
} PlanConstraint;

static inline bool constraint_holds(ConstraintKind kind, int64_t left, int64_t right) {
    return kind == CONSTRAINT_EQUAL ? left == right : left <= right;
}

typedef enum CheckKind {
    CHECK_INDEX,    // its slot gets an index that is out of range, plus 1 unless that is negative
    CHECK_OVERFLOW, // its slot gets 1 if a finite value becomes infinite as a float16
    CHECK_SHAPE,    // its slot gets 1 if a size that stays on a GPU breaks a constraint
    CHECK_SIZE,     // it never fails: its slot gets such a size, as it would an index
    // Nor do these: the slot is the state of a random node, which its steps advance.
    CHECK_GENERATOR,        // it starts at the context's seed
    CHECK_SEEDED_GENERATOR, // it starts at 0, since the node has a seed of its own
    CHECK_KIND_COUNT
} CheckKind;

// What only a run can find wrong. A context has an int64 for each, its slot, which is 0 until a
// step finds the fault. They are in running order, so the first that is set is the cause.
typedef struct PlanCheck {
    CheckKind kind;
    const char *node;
    const char *subject; // the valid range of an index, such as "from 0 to 9"
} PlanCheck;

// An input's dimensions are constants or bare symbols. Axes that share a symbol must be equal.
typedef struct PlanPort {
    const char *name;
    thimble_type type;
    uint32_t rank;
    SizeId dims[THIMBLE_MAX_RANK];
    const char *dim_names[THIMBLE_MAX_RANK];
    SizeId bounds[THIMBLE_MAX_RANK]; // of the dimensions of an output that depend on data
    // Of an input that only branches and loops read. While it is empty, its named axes are free.
    bool may_be_absent;
    // If not 0, an output has only as many axes as this size less 1 says. The others are then 1.
    uint32_t varying_rank;
} PlanPort;

enum {
    NO_STATE_AXIS = THIMBLE_UNKNOWN
};

static const int64_t MAX_STATE_BYTES = INT64_C(1) << 48;

// A tensor that a context keeps from run to run, in one block. That starts with the length of each
// as an int64, for a GPU's kernels.
typedef struct PlanState {
    const char *name;
    thimble_type type; // what the model says
    thimble_type stored_type;
    thimble_shape shape; // with its capacity on `axis`
    int axis;
    uint32_t length_symbol; // set to its size on that axis before each run
    SizeId next_length;
    uint64_t offset;
    uint64_t next_offset; // where a run writes it; the same place if it only appends
} PlanState;

static inline bool state_is_appended(const PlanState *state) {
    return state->next_offset == state->offset;
}

// ---- Programs: the steps for one profile on one target ----

typedef enum BufferKind {
    BUFFER_INPUT,
    BUFFER_OUTPUT,
    BUFFER_WEIGHT,
    BUFFER_ARENA,
    BUFFER_CHECK, // a check's slot
    BUFFER_STATE,
    BUFFER_KIND_COUNT
} BufferKind;

typedef struct PlanBuffer {
    BufferKind kind;
    // The index of the input, output or check, or the offset among the weights or the states.
    uint64_t position;
    SizeId bytes; // changes during a run only with a size that has no bound
    // Arena buffers only. Scratch that is `per_thread` takes `bytes`, a multiple of 64, for each.
    bool per_thread;
    uint32_t first_step;
    uint32_t last_step; // inclusive
} PlanBuffer;

typedef enum StepKind {
    STEP_LAUNCH,
    STEP_REPEAT,
    STEP_FETCH,      // fills operand 0, an arena buffer, from the stream section
    STEP_FETCH_ROWS, // likewise with the rows of a table that operand 1 lists, as int64
    STEP_PLUGIN,     // calls, on the host, the plugin that `kernel` names
    // Sets `index_symbol` to the int64 in operand 0, which is from 0 to `count`. If that is a
    // check's slot, kernels have their own copy of the size, and the host reads it only after the
    // run.
    STEP_READ_SIZE,
    STEP_KIND_COUNT
} StepKind;

// Steps form a tree, stored in pre-order: a repeat is followed by its body.
typedef struct PlanStep {
    StepKind kind;
    const char *name;

    // STEP_LAUNCH and STEP_PLUGIN; all but the words also for fetches
    const char *kernel; // a description for people
    uint32_t node_count;
    const char *const *nodes;
    uint32_t operand_count;
    const uint32_t *operands; // indices into PlanProgram.buffers
    uint32_t word_count;
    const uint32_t *words; // the back end's own description of the launch
    uint64_t operations;   // at the profile's opt shapes; see thimble_step_info
    uint64_t least_bytes;

    // STEP_REPEAT, whose count is evaluated again before each round, and STEP_READ_SIZE
    SizeId count;
    uint32_t index_symbol;
    uint32_t body_steps; // all its descendants

    // STEP_FETCH and STEP_FETCH_ROWS
    uint64_t stream_offset;
    uint64_t row_bytes;
    uint64_t row_count; // a listed row that is outside the table gives zeros
} PlanStep;

static inline bool step_is_fetch(const PlanStep *step) {
    return step->kind == STEP_FETCH || step->kind == STEP_FETCH_ROWS;
}

typedef struct PlanProgram {
    uint32_t step_count;
    const PlanStep *steps;
    uint32_t buffer_count;
    const PlanBuffer *buffers;
    // The arena buffers, in the order of their offsets at the profile's largest shapes.
    uint32_t placement_count;
    const uint32_t *placement_order;
} PlanProgram;

// ---- GPU code ----

// A range of the code section.
typedef struct PlanImage {
    uint64_t offset;
    uint64_t size;
} PlanImage;

typedef struct PlanKernel {
    const char *entry;
    PlanImage cubin;
    PlanImage ptx; // with its terminating zero
} PlanKernel;

// A GPU architecture with its kernels. A CPU plan has one target, all zeros.
typedef struct PlanTarget {
    uint32_t architecture;
    uint32_t compiler_version; // 13000 for NVRTC 13.0
    uint32_t kernel_count;
    const PlanKernel *kernels;
} PlanTarget;

// What a budget leaves unused, where the builder can choose, so that it still holds on a system or
// in a release whose tables are larger.
enum {
    BUDGET_HEADROOM = 4096
};

enum {
    PLAN_INT8_WEIGHTS = 1 << 16, // in the file, bits beside the precision
    PLAN_INT4_WEIGHTS = 1 << 17
};

typedef struct Plan {
    thimble_device device;
    thimble_precision precision;
    bool has_int8_weights;
    bool has_int4_weights;
    uint64_t budget;         // the most that thimble_memory.total may be; 0 if there is none
    uint64_t process_budget; // what `budget` was worked out from, or 0
    uint32_t size_count;
    const PlanSize *sizes;
    uint32_t symbol_count;
    const PlanSymbol *symbols;
    uint32_t constraint_count;
    const PlanConstraint *constraints;
    uint32_t check_count;
    const PlanCheck *checks;
    uint32_t input_count;
    const PlanPort *inputs;
    uint32_t optional_count; // the last so many of those, which a run may leave out
    uint32_t output_count;
    const PlanPort *outputs;
    uint32_t profile_count;            // at least 1
    const thimble_shape_range *ranges; // [profile * input_count + input]
    // Likewise for the inputs' values, with the rank 0 where none are given; or NULL.
    const thimble_shape_range *value_ranges;
    // The names of the sizes that memory must follow during a run. Without any, it never does.
    uint32_t unbounded_count;
    const char *const *unbounded_sizes;
    uint32_t target_count; // at least 1
    const PlanTarget *targets;
    const PlanProgram *programs; // [target * profile_count + profile]
    uint32_t state_count;
    const PlanState *states;
    uint64_t state_bytes;
} Plan;

static inline uint32_t required_input_count(const Plan *plan) {
    return plan->input_count - plan->optional_count;
}

#endif
