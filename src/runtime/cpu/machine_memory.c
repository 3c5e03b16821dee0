// Reading strips from tensors, and storing them.
#include "runtime/cpu/machine.h"

// Views have no const twin. These two are only ever read.
static int64_t no_offset = 0;
static int64_t always_valid = 1;

// A strip's place in a tensor: `linear` counts elements from `start`, and both offsets add to that.
typedef struct Place {
    thimble_type type;
    void *elements;
    int64_t start;
    View linear;
    View row_offsets;
    View column_offsets;
} Place;

// Either register may be NULL.
static Place place_of(const Machine *machine, const CpuAccess *access, const Register *row_offset,
                      const Register *column_offset) {
    const Launch *launch = machine->launch;
    Place place = {.type = access->element_type,
                   .elements = launch_operand(launch, access->operand),
                   .start =
                       access_offset(launch, access, machine->position, machine->domain.axis_count),
                   .linear = {NULL, launch_size(launch, access->strides[machine->row_axis]),
                              launch_size(launch, access->strides[machine->column_axis])},
                   .row_offsets = {&no_offset},
                   .column_offsets = column_offset ? column_offset->view : (View){&no_offset}};
    if (row_offset && row_offset->varies) {
        place.row_offsets = row_offset->view;
    } else if (row_offset) {
        place.start = (int64_t)((uint64_t)place.start + *(const uint64_t *)row_offset->view.data);
    }
    return place;
}

static bool is_linear(const Place *place) {
    return place->row_offsets.data == &no_offset && place->column_offsets.data == &no_offset;
}

// The start may be out of range where a read is not valid, so this avoids pointer arithmetic.
static View float_view(const Place *place) {
    View view = place->linear;
    uintptr_t address = (uintptr_t)place->elements + (uintptr_t)place->start * sizeof(float);
    view.data = (void *)address;
    return view;
}

static int64_t integer_at(const View *view, int row, int column) {
    return ((const int64_t *)view->data)[row * view->row_step + column * view->column_step];
}

static int64_t offset_at(const Place *place, int row, int column) {
    return place->start + row * place->linear.row_step + column * place->linear.column_step +
           integer_at(&place->row_offsets, row, 0) +
           integer_at(&place->column_offsets, row, column);
}

static bool is_all_true(const Machine *machine, const Register *condition) {
    Extent extent = machine_extent(machine, condition->varies);
    const int64_t *values = condition->view.data;
    for (int i = 0; i < extent.rows * extent.columns; i++) {
        if (!values[i]) {
            return false;
        }
    }
    return true;
}

// Runs `element` for each valid element, with its `offset` in the tensor, and `fill` elsewhere.
#define GATHER(Result, element)                                                                    \
    for (int row = 0; row < extent.rows; row++) {                                                  \
        Result *results = (Result *)out->data + row * out->row_step;                               \
        for (int column = 0; column < extent.columns; column++) {                                  \
            Result result = (Result)fill;                                                          \
            if (integer_at(&is_valid, row, column)) {                                              \
                int64_t offset = offset_at(&place, row, column);                                   \
                result = (element);                                                                \
            }                                                                                      \
            results[column] = result;                                                              \
        }                                                                                          \
    }

// NOLINTBEGIN(bugprone-macro-parentheses)
static void gather(Place place, View is_valid, float fill, const View *out, Extent extent) {
    switch (place.type) {
    case THIMBLE_FLOAT32:
        GATHER(float, ((const float *)place.elements)[offset])
        break;
    case THIMBLE_FLOAT16:
    case THIMBLE_BFLOAT16:
        GATHER(float, (float)value_load(place.type, place.elements, offset).real)
        break;
    case THIMBLE_FLOAT64:
        GATHER(double, ((const double *)place.elements)[offset])
        break;
    case THIMBLE_UINT8:
        GATHER(int64_t, ((const uint8_t *)place.elements)[offset])
        break;
    case THIMBLE_INT64:
        GATHER(int64_t, ((const int64_t *)place.elements)[offset])
        break;
    default:
        GATHER(int64_t, value_load(place.type, place.elements, offset).integer)
        break;
    }
}
// NOLINTEND(bugprone-macro-parentheses)

void machine_read(const Machine *machine, Register *reg, const View *out) {
    const Kernels *kernels = machine->launch->kernels;
    const Register *condition = reg->arguments[READ_IS_VALID];
    if (condition && is_all_true(machine, condition)) {
        condition = NULL;
    }
    Place place = place_of(machine, reg->access, reg->arguments[READ_ROW_OFFSET],
                           reg->arguments[READ_COLUMN_OFFSET]);
    View source = float_view(&place);
    if (reg->may_point && !condition) {
        reg->view = source;
        return;
    }

    Extent extent = machine_extent(machine, reg->varies);
    const Register *fill = reg->arguments[READ_FILL];
    Gather rows = {.from = source,
                   .row_offsets = place.row_offsets,
                   .column_offsets =
                       reg->arguments[READ_COLUMN_OFFSET] ? &place.column_offsets : NULL,
                   .is_valid = condition ? condition->view : (View){&always_valid},
                   .fill = fill ? *(const float *)fill->view.data : 0};
    bool is_float32 = place.type == THIMBLE_FLOAT32;
    bool is_half_run =
        place.type == THIMBLE_FLOAT16 && source.column_step == 1 && !rows.column_offsets;
    if (is_float32 && !condition && is_linear(&place)) {
        kernels->copy(&source, out, extent);
    } else if (is_float32 && !rows.is_valid.column_step) {
        kernels->gather_rows(&rows, out, extent);
    } else if (is_half_run && !condition) {
        for (int row = 0; row < extent.rows; row++) {
            kernels->widen((const uint16_t *)place.elements + offset_at(&place, row, 0),
                           (float *)out->data + row * out->row_step, (size_t)extent.columns);
        }
    } else {
        gather(place, rows.is_valid, rows.fill, out, extent);
    }
}

static Place output_place(const Machine *machine, const CpuOutput *output) {
    const Register *offset =
        output->offset == CPU_NONE ? NULL : &machine->registers[output->offset];
    bool by_column = offset && offset->varies & BY_COLUMN;
    return place_of(machine, &machine->formula->accesses[output->access], by_column ? NULL : offset,
                    by_column ? offset : NULL);
}

View machine_output_view(const Machine *machine, const CpuOutput *output) {
    if (output->access == CPU_NONE) {
        return machine->block;
    }
    Place place = output_place(machine, output);
    return float_view(&place);
}

static Extent output_extent(const Machine *machine) {
    Extent extent = machine->strip;
    if (machine->domain.shrinks && machine_reduces(machine, machine->row_axis)) {
        extent.rows = 1;
    }
    if (machine->domain.shrinks && machine_reduces(machine, machine->column_axis)) {
        extent.columns = 1;
    }
    return extent;
}

static void scatter(const Machine *machine, const Register *value, const Place *place) {
    Extent extent = output_extent(machine);
    for (int row = 0; row < extent.rows; row++) {
        if (place->type == THIMBLE_FLOAT32 && place->column_offsets.data == &no_offset) {
            View from = value->view;
            from.data = (float *)from.data + row * from.row_step;
            View to = place->linear;
            to.data = (float *)place->elements + offset_at(place, row, 0);
            machine->launch->kernels->copy(&from, &to, (Extent){1, extent.columns});
            continue;
        }
        for (int column = 0; column < extent.columns; column++) {
            value_store(place->type, place->elements, offset_at(place, row, column),
                        view_get(&value->view, value->type, row, column));
        }
    }
}

void machine_store(const Machine *machine, const CpuOutput *output) {
    const Register *value = &machine->registers[output->value];
    bool may_point = value->may_point || value->op == OP_ACCUMULATOR;
    if (value->writes_output && !may_point) {
        return;
    }
    View to = machine->block;
    if (output->access != CPU_NONE) {
        Place place = output_place(machine, output);
        if (place.type != THIMBLE_FLOAT32 || !is_linear(&place)) {
            scatter(machine, value, &place);
            return;
        }
        to = float_view(&place);
    }
    if (to.data != value->view.data) {
        machine->launch->kernels->copy(&value->view, &to, output_extent(machine));
    }
}
