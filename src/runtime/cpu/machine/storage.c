// Where a machine's values are kept, and how large a strip then fits its memory.
#include "runtime/cpu/machine/machine.h"

#include <assert.h>

enum {
    STORAGE_ALIGNMENT = 64,
    MAX_STRIP_ELEMENTS = 4096,
    MAX_UNSTORED_ELEMENTS = 16384, // of a strip that goes straight from tensor to tensor
    SQUARE_COLUMNS = 64,           // for strips that gain from having many rows
    MAX_FREE_SLOTS = 12
};

static_assert(sizeof(Register) + STORAGE_ALIGNMENT <= CPU_BYTES_PER_INSTRUCTION,
              "a strip of one element must always fit");
static_assert(sizeof(Machine) <= CPU_PRODUCT_STRIP_BYTES / 8, "most of the memory is for strips");

// Transients take turns in slots, and each kind of value has slots of its own.
typedef struct Slots {
    uint32_t count;
    char *memory;
    uint32_t free[MAX_FREE_SLOTS];
    int free_count;
} Slots;

// The bytes of storage for each element of a strip, and of its rows and columns.
typedef struct Footprint {
    Slots slots[BY_BOTH + 1][3]; // by what varies, and then values of 1, 4 or 8 bytes
    size_t element_bytes[BY_BOTH + 1];
    size_t arrays;
} Footprint;

static bool needs_storage(const Register *reg) {
    bool is_guarded = reg->arguments[READ_ROW_IS_VALID] || reg->arguments[READ_COLUMN_IS_VALID];
    bool always_points = reg->op == OP_ACCUMULATOR || (reg->may_point && !is_guarded);
    return reg->passes && !always_points && !reg->writes_output;
}

static size_t element_bytes(const Machine *machine, const Register *reg) {
    return operation_is_reduction(reg->op) ? reduction_bytes(machine, reg) : value_bytes(reg->type);
}

static Slots *slots_for(Footprint *footprint, const Register *reg) {
    return &footprint->slots[reg->varies][value_bytes(reg->type) / 4];
}

// An instruction may take over the slot of its own argument: both go element by element.
static void free_dead_arguments(const Register *reg, uint32_t index, Footprint *footprint) {
    for (int i = 0; i < reg->argument_count; i++) {
        Register *argument = reg->arguments[i];
        if (!argument || argument->last_use != index || !argument->is_transient ||
            !needs_storage(argument)) {
            continue;
        }
        Slots *slots = slots_for(footprint, argument);
        if (slots->free_count < MAX_FREE_SLOTS) {
            slots->free[slots->free_count++] = argument->slot;
        }
        argument->last_use = 0; // it may be this instruction's other argument too
    }
}

static Footprint assign_slots(Machine *machine) {
    Footprint footprint = {0};
    for (uint32_t i = 0; i < machine->register_count; i++) {
        Register *reg = &machine->registers[i];
        free_dead_arguments(reg, i, &footprint);
        if (!needs_storage(reg)) {
            continue;
        }
        Slots *slots = slots_for(&footprint, reg);
        if (reg->is_transient && slots->free_count > 0) {
            reg->slot = slots->free[--slots->free_count];
            continue;
        }
        if (reg->is_transient) {
            reg->slot = slots->count++;
        }
        footprint.element_bytes[reg->varies] += element_bytes(machine, reg);
        footprint.arrays++;
    }
    return footprint;
}

static bool transposes(const Machine *machine) {
    for (uint32_t i = 0; i < machine->formula->counts.accesses; i++) {
        const CpuAccess *access = &machine->formula->accesses[i];
        if (machine_stride(machine, access, machine->row_axis) == 1 &&
            machine_stride(machine, access, machine->column_axis) > 1) {
            return true;
        }
    }
    return false;
}

// It depends on the formula and the shapes alone, so the order of every sum does too.
static Extent choose_capacity(const Machine *machine, const Footprint *footprint, size_t bytes) {
    const size_t *each = footprint->element_bytes;
    int64_t rows = machine->domain.extents[machine->row_axis];
    int64_t columns = machine->domain.extents[machine->column_axis];
    // Every array was promised a whole alignment, which covers its first element and its padding.
    int64_t room = (int64_t)bytes - (int64_t)(footprint->arrays * STORAGE_ALIGNMENT);
    room = larger(room - (int64_t)(each[0] + each[BY_ROW]), 0);

    bool is_unstored =
        !each[BY_BOTH] && !each[BY_COLUMN] && !machine->domain.reduced && !transposes(machine);
    int64_t most_elements = is_unstored ? MAX_UNSTORED_ELEMENTS : MAX_STRIP_ELEMENTS;
    int64_t most_columns = room / larger((int64_t)(each[BY_COLUMN] + each[BY_BOTH]), 1);
    most_columns = larger(smaller(most_columns, most_elements), 1);
    bool reduces_columns = machine_reduces(machine, machine->column_axis);
    if (rows > 1 && !reduces_columns &&
        (machine_reduces(machine, machine->row_axis) || transposes(machine))) {
        // A few rows, such as a picture's colours, leave room for more columns.
        int64_t wide = machine->domain.reduced ? 0 : most_columns / rows;
        most_columns = smaller(most_columns, larger(wide, SQUARE_COLUMNS));
    } else if (rows > 1 && each[BY_COLUMN] > 0 && columns > most_columns) {
        // What is computed for the columns cannot be kept, so several rows should share it.
        int64_t each_column =
            (int64_t)each[BY_COLUMN] + (int64_t)each[BY_BOTH] * smaller(rows, room);
        int64_t with_all_rows = machine->domain.reduced ? 0 : room / each_column;
        most_columns =
            larger(smaller(with_all_rows, most_elements / rows), larger(most_columns / 4, 1));
    }
    columns = even_part(columns, most_columns, LINE_ELEMENTS);

    room += (int64_t)each[BY_ROW] - columns * (int64_t)each[BY_COLUMN];
    int64_t most_rows = room / larger((int64_t)each[BY_ROW] + columns * (int64_t)each[BY_BOTH], 1);
    most_rows = larger(smaller(most_rows, most_elements / columns), 1);
    return (Extent){(int)even_part(rows, most_rows, 1), (int)columns};
}

static size_t array_bytes(Extent extent, size_t bytes_each) {
    return (size_t)round_up((int64_t)bytes_each * extent.rows * extent.columns, STORAGE_ALIGNMENT);
}

// Returns the end of the storage.
static char *place_storage(Machine *machine, Footprint *footprint, char *next) {
    machine->strip = machine->capacity;
    for (uint32_t i = 0; i < machine->register_count; i++) {
        Register *reg = &machine->registers[i];
        if (!needs_storage(reg)) {
            continue;
        }
        size_t bytes =
            array_bytes(machine_extent(machine, reg->varies), element_bytes(machine, reg));
        Slots *slots = slots_for(footprint, reg);
        if (!reg->is_transient) {
            reg->storage = next;
            next += bytes;
            continue;
        }
        if (!slots->memory) {
            slots->memory = next;
            next += slots->count * bytes;
        }
        reg->storage = slots->memory + reg->slot * bytes;
    }
    return next;
}

void machine_lay_out(Machine *machine, size_t bytes) {
    size_t used = sizeof(Machine) + machine->register_count * sizeof(Register);
    used = (size_t)round_up((int64_t)used, STORAGE_ALIGNMENT);
    Footprint footprint = assign_slots(machine);
    machine->capacity = choose_capacity(machine, &footprint, bytes - used);
    char *end = place_storage(machine, &footprint, (char *)machine + used);
    INVARIANT(end <= (char *)machine + bytes);
    (void)end;
}
