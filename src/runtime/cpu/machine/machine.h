// The machine that runs a formula: an interpreter whose every instruction works on a strip, a block
// of the domain's last two axes small enough to stay in the first-level cache.
//
// A register holds only what its value varies over: one element, a row, a column or the strip. It
// is computed again only when an axis that it depends on has moved, so index arithmetic and
// per-channel factors cost little. Contiguous elements that need no conversion are read where they
// lie, and the last instruction writes straight to the output.
#ifndef THIMBLE_RUNTIME_CPU_MACHINE_MACHINE_H
#define THIMBLE_RUNTIME_CPU_MACHINE_MACHINE_H

#include "runtime/cpu/launch.h"

// The directions of a strip in which a value varies.
enum {
    BY_ROW = 1,
    BY_COLUMN = 2,
    BY_BOTH = BY_ROW | BY_COLUMN
};

enum {
    LINE_ELEMENTS = 16, // floats in a cache line; strips are cut at multiples of it
    CHUNK_COLUMNS = 256 // of a row that is staged on the stack
};

// Beside the axes' bits in Register.triggers and Machine.moved.
enum {
    ON_FIRST_STRIP = 1 << CPU_MAX_AXES,
    ON_EVERY_STRIP = 2 << CPU_MAX_AXES
};

// Each may be NULL. What is the same along a row is kept apart from the rest, since the two parts
// are far smaller than their sum or their conjunction.
typedef enum ReadArgument {
    READ_ROW_IS_VALID,
    READ_ROW_OFFSET,
    READ_COLUMN_IS_VALID,
    READ_COLUMN_OFFSET,
    READ_FILL, // a float to give where it is not valid, in place of 0
    READ_ARGUMENT_COUNT
} ReadArgument;

// A register with this many arguments does the work of two instructions.
enum {
    FUSED_ARITHMETIC_ARGUMENTS = 3, // (a first_op b) op c
    FUSED_CHOICE_ARGUMENTS = 4      // a comparison b ? c : d, all floats
};

typedef struct Register Register;

struct Register {
    View view;     // where its value is now
    void *storage; // NULL if it only ever points into a tensor
    const CpuAccess *access;
    Register *arguments[READ_ARGUMENT_COUNT]; // OP_READ has those of ReadArgument
    uint32_t triggers;                        // it is stale when one of these has moved
    uint32_t passes;                          // a bit for each pass that needs it
    uint32_t last_use;
    uint32_t slot; // if it is transient
    uint8_t op;
    uint8_t type; // a ValueType, or a narrower integer
    uint8_t argument_count;
    uint8_t comparison; // of a fused choice
    uint8_t first_op;   // of fused arithmetic
    uint8_t axis;       // of OP_INDEX
    uint8_t varies;
    uint8_t depth;      // how many reductions, one after another, must finish before it is known
    bool is_transient;  // it is computed whenever its users are, so it can share storage
    bool may_point;     // a read that need not copy where all of it is valid
    bool writes_output; // it is computed in the place of the only output
    bool only_moves;    // a read that writes the output, and leaves its elements as they are
};

typedef struct MachineDomain {
    int axis_count;
    int64_t begins[CPU_MAX_AXES];
    int64_t extents[CPU_MAX_AXES];
    uint32_t reduced;
    bool shrinks;
} MachineDomain;

typedef struct Machine {
    const HostLaunch *launch;
    const CpuFormula *formula;
    MachineDomain domain;
    int row_axis;
    int column_axis;
    Register *registers;
    uint32_t register_count;
    Extent capacity; // the largest strip
    // Each level of reductions takes a pass over the reduced axes, and the outputs take the last.
    int pass_count;
    bool spans_reduced_axes; // one strip does, and so a single pass does it all
    // An axis that a strip should go along before the next begins, to reuse what it computed; or
    // -1.
    int stack_axis;

    int64_t position[CPU_MAX_AXES]; // of the strip's first element
    Extent strip;
    uint32_t moved;
    View block; // the strip's part of the image that machine_run_block was given
} Machine;

static inline bool machine_reduces(const Machine *machine, int axis) {
    return (machine->domain.reduced >> axis) & 1;
}

// How far the largest strip reaches along an axis.
static inline int64_t machine_span(const Machine *machine, int axis) {
    if (axis == machine->column_axis) {
        return machine->capacity.columns;
    }
    return axis == machine->row_axis ? machine->capacity.rows : 1;
}

static inline int64_t machine_stride(const Machine *machine, const CpuAccess *access, int axis) {
    return launch_size(machine->launch, access->strides[axis]);
}

// What a value that `varies` so has of the current strip.
static inline Extent machine_extent(const Machine *machine, unsigned varies) {
    return (Extent){varies & BY_ROW ? machine->strip.rows : 1,
                    varies & BY_COLUMN ? machine->strip.columns : 1};
}

static inline View view_from(View view, int row, int column, size_t element_size) {
    view.data =
        element_at(view.data, row * view.row_step + column * view.column_step, element_size);
    return view;
}

static inline View floats_from(View floats, int row, int column) {
    return view_from(floats, row, column, sizeof(float));
}

static inline Value view_get(const View *view, ValueType type, int row, int column) {
    ptrdiff_t index = row * view->row_step + column * view->column_step;
    if (type == VALUE_FLOAT) {
        return (Value){.real = ((const float *)view->data)[index]};
    }
    return ((const Value *)view->data)[index];
}

static inline void view_set(const View *view, ValueType type, int row, int column, Value value) {
    ptrdiff_t index = row * view->row_step + column * view->column_step;
    if (type == VALUE_FLOAT) {
        ((float *)view->data)[index] = (float)value.real;
    } else {
        ((Value *)view->data)[index] = value;
    }
}

// ---- setup.c ----

// Lays a machine out in `memory`, which has the bytes that the formula's launch was promised.
Machine *machine_create(const HostLaunch *launch, const CpuFormula *formula,
                        const MachineDomain *domain, void *memory, size_t bytes);

// ---- narrowing.c ----

// The type of register that is enough for all of a formula's integers.
int narrowest_integers(const HostLaunch *launch, const CpuFormula *formula);

// ---- storage.c ----

// Sets the capacity, and gives the registers storage in the machine's `bytes` of memory.
void machine_lay_out(Machine *machine, size_t bytes);

// ---- run.c ----

// Computes the outputs for one strip of the axes that are not reduced.
void machine_run_strip(Machine *machine, const int64_t *position, Extent strip);
// The same for a block of any size, in a domain with no reduced axes. Its layers are along the axis
// before the rows. `image` is an epilogue's accumulator, or the destination of an operand, in
// elements of that operand's type.
void machine_run_block(Machine *machine, const int64_t *position, int layers, Extent extent,
                       Image image);

// A long reduction with few results can go in parts of its outermost reduced axis. Each part leaves
// its totals in `saved`, and the last call joins the parts in order and computes the outputs.
int machine_split_axis(const Machine *machine); // -1 if it cannot be split
size_t machine_saved_bytes(const Machine *machine);
void machine_fold_part(Machine *machine, const int64_t *position, Extent strip, int64_t begin,
                       int64_t end, void *saved);
void machine_join_parts(Machine *machine, const int64_t *position, Extent strip, const void *saved,
                        int64_t part_count);

// ---- read.c ----

// Fills `out`, or points the register's view into the tensor.
void machine_read(const Machine *machine, Register *reg, const View *out);

// ---- store.c ----

// Where an output goes, if its further offset is the same throughout the strip.
View machine_output_view(const Machine *machine, const CpuOutput *output);
void machine_store(const Machine *machine, const CpuOutput *output);

// ---- arithmetic.c ----

void machine_compute(const Machine *machine, const Register *reg, const View *out);

// ---- reduction.c ----

// Storage for each element of its result.
size_t reduction_bytes(const Machine *machine, const Register *reg);
void reduction_begin(const Machine *machine, Register *reg);
// Adds the current strip. Each result has taken in `seen` elements before it.
void reduction_fold(const Machine *machine, Register *reg, int64_t seen);
void reduction_finish(const Machine *machine, Register *reg, int64_t seen);

// The totals so far of a reduction along the strip, and the adding of `count` elements' totals.
size_t reduction_saved_bytes(const Machine *machine, const Register *reg);
void reduction_save(const Machine *machine, const Register *reg, void *saved);
void reduction_join(const Machine *machine, Register *reg, const void *saved, int64_t count,
                    int64_t seen);

#endif
