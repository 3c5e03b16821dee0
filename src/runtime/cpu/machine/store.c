// Storing strips in tensors.
#include "runtime/cpu/machine/place.h"

#include <string.h>

static const Register *further_offset(const Machine *machine, const CpuOutput *output) {
    return output->offset == CPU_NONE ? NULL : &machine->registers[output->offset];
}

View machine_output_view(const Machine *machine, const CpuOutput *output) {
    if (output->access == CPU_NONE) {
        return machine->block;
    }
    const CpuAccess *access = &machine->formula->accesses[output->access];
    return strip_view(machine, access, further_offset(machine, output),
                      type_size(access->element_type));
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

// For elements that are already as they are stored.
static void put(const Kernels *kernels, const View *from, const Place *place, Extent extent) {
    View to = place->linear;
    if (is_linear(place)) {
        if (to.data != from->data) {
            kernels->move(from, &to, extent, place->size);
        }
        return;
    }
    for (int row = 0; row < extent.rows; row++) {
        View line = view_from(*from, row, 0, place->size);
        to.data = row_start(place, row);
        if (!place->has_column_offsets) {
            kernels->move(&line, &to, (Extent){1, extent.columns}, place->size);
            continue;
        }
        for (int column = 0; column < extent.columns; column++) {
            memmove(element_at(to.data, offset_in_row(place, row, column), place->size),
                    view_from(line, 0, column, place->size).data, place->size);
        }
    }
}

static void narrow_rows(const Kernels *kernels, const Place *place, ValueType type,
                        const View *from, const View *to, Extent extent) {
    if (type == VALUE_FLOAT && place->size == 1) {
        ByteRows bytes = byte_rows(place, to);
        kernels->store_bytes(from, &bytes, extent);
        return;
    }
    extent = joined_rows(from, to, extent);
    for (int row = 0; row < extent.rows; row++) {
        kernels->store_elements(place->type, view_from(*from, row, 0, value_bytes(type)).data,
                                view_from(*to, row, 0, place->size).data, extent.columns);
    }
}

static void store_whole_rows(const Kernels *kernels, const Register *value, const Place *place,
                             Extent extent) {
    int rows_together = is_linear(place) ? extent.rows : 1;
    for (int row = 0; row < extent.rows; row += rows_together) {
        View from = view_from(value->view, row, 0, value_bytes(value->type));
        View to = place->linear;
        to.data = row_start(place, row);
        narrow_rows(kernels, place, value->type, &from, &to,
                    (Extent){rows_together, extent.columns});
    }
}

static void store_in_chunks(const Kernels *kernels, const Register *value, const Place *place,
                            Extent extent) {
    _Alignas(64) char chunk[CHUNK_BYTES];
    bool by_row = value->view.row_step;
    bool by_column = value->view.column_step;
    Extent most = chunk_extent(place, extent);
    for (int row = 0; row < extent.rows; row += most.rows) {
        for (int column = 0; column < extent.columns; column += most.columns) {
            Extent part = part_at(extent, most, row, column);
            View from = view_from(value->view, row, column, value_bytes(value->type));
            Extent distinct = {by_row ? part.rows : 1, by_column ? part.columns : 1};
            View staged = {chunk, by_row ? distinct.columns : 0, by_column};
            narrow_rows(kernels, place, value->type, &from, &staged, distinct);
            Place corner = place_from(*place, row, column);
            put(kernels, &staged, &corner, part);
        }
    }
}

// A tensor of booleans holds only 0 and 1, whatever bytes the caller's input had.
static void normalize_flags(const Kernels *kernels, const View *flags, Extent extent) {
    kernels->apply_to_values(OP_OR, VALUE_FLAG, VALUE_FLAG, (View[]){*flags, *flags}, flags,
                             joined_rows(flags, flags, extent));
}

void machine_store(const Machine *machine, const CpuOutput *output) {
    const Kernels *kernels = machine->launch->kernels;
    const Register *value = &machine->registers[output->value];
    if (value->only_moves && value->access->element_type == THIMBLE_BOOL) {
        normalize_flags(kernels, &value->view, machine->strip);
    }
    if (value->writes_output && !value->may_point && value->op != OP_ACCUMULATOR) {
        return;
    }
    Extent extent = output_extent(machine);
    if (output->access == CPU_NONE) {
        if (machine->block.data != value->view.data) {
            kernels->move(&value->view, &machine->block, extent, value_bytes(value->type));
        }
        return;
    }
    const Register *offset = further_offset(machine, output);
    bool by_column = offset && offset->varies & BY_COLUMN;
    Place place;
    find_place(machine, &machine->formula->accesses[output->access], by_column ? NULL : offset,
               by_column ? offset : NULL, &place);
    if (place.size == value_bytes(value->type)) {
        put(kernels, &value->view, &place, extent);
    } else if (place.linear.column_step == 1 && value->view.column_step == 1 &&
               !place.has_column_offsets) {
        store_whole_rows(kernels, value, &place, extent);
    } else {
        store_in_chunks(kernels, value, &place, extent);
    }
}
