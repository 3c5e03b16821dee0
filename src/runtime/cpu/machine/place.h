// Where a strip lies in a tensor, for reading and for storing.
#ifndef THIMBLE_RUNTIME_CPU_MACHINE_PLACE_H
#define THIMBLE_RUNTIME_CPU_MACHINE_PLACE_H

#include "base/element.h"
#include "runtime/cpu/machine/machine.h"

enum {
    CHUNK_BYTES = 2048 // of elements that are staged on the stack to be converted
};

// For a Place that has no register for them. They are only read, but views have no const twin.
static int64_t no_offset = 0;
static int64_t always_valid = 1;

// Both offsets add to where `linear` puts an element.
typedef struct Place {
    thimble_type type;
    size_t size; // of an element
    int zero;
    View linear;
    View row_offsets;
    View column_offsets;
    bool has_row_offsets; // if not, they are all 0
    bool has_column_offsets;
    View row_is_valid; // the rest is only for reading
    View column_is_valid;
    bool has_row_guard; // if not, they are all valid
    bool has_column_guard;
    float fill;
} Place;

static inline View view_or(const Register *reg, int64_t *otherwise) {
    return reg ? reg->view : (View){otherwise};
}

// The strip in a tensor, given a further offset that does not vary, or NULL.
static inline View strip_view(const Machine *machine, const CpuAccess *access,
                              const Register *offset, size_t size) {
    const HostLaunch *launch = machine->launch;
    uint64_t start =
        (uint64_t)access_offset(launch, access, machine->position, machine->domain.axis_count);
    start += offset ? *(const uint64_t *)offset->view.data : 0;
    return (View){element_at(launch_operand(launch, access->operand), (int64_t)start, size),
                  machine_stride(machine, access, machine->row_axis),
                  machine_stride(machine, access, machine->column_axis)};
}

// Either register may be NULL. It sets each field in turn, which is far faster than clearing them.
static inline void find_place(const Machine *machine, const CpuAccess *access,
                              const Register *row_offset, const Register *column_offset,
                              Place *place) {
    place->type = access->element_type;
    place->size = type_size(access->element_type);
    place->zero = access->zero;
    place->has_row_offsets = row_offset && row_offset->varies;
    place->has_column_offsets = column_offset != NULL;
    place->linear =
        strip_view(machine, access, place->has_row_offsets ? NULL : row_offset, place->size);
    place->row_offsets = view_or(place->has_row_offsets ? row_offset : NULL, &no_offset);
    place->column_offsets = view_or(column_offset, &no_offset);
    place->row_is_valid = place->column_is_valid = (View){&always_valid};
    place->has_row_guard = place->has_column_guard = false;
    place->fill = 0;
}

static inline bool is_linear(const Place *place) {
    return !place->has_row_offsets && !place->has_column_offsets;
}

static inline bool is_guarded(const Place *place) {
    return place->has_row_guard || place->has_column_guard;
}

static inline bool rows_are_alike(const Place *place) {
    return !place->column_offsets.row_step && !place->column_is_valid.row_step;
}

// The same place, counted from another corner.
static inline Place place_from(Place place, int row, int column) {
    place.linear = view_from(place.linear, row, column, place.size);
    place.row_offsets = view_from(place.row_offsets, row, 0, sizeof(int64_t));
    place.column_offsets = view_from(place.column_offsets, row, column, sizeof(int64_t));
    place.row_is_valid = view_from(place.row_is_valid, row, 0, sizeof(int64_t));
    place.column_is_valid = view_from(place.column_is_valid, row, column, sizeof(int64_t));
    return place;
}

// The largest part of a strip that fits a chunk. It has room for all of a picture's colours.
static inline Extent chunk_extent(const Place *place, Extent strip) {
    int64_t room = CHUNK_BYTES / (int64_t)place->size;
    int64_t columns = smaller(strip.columns, room / (strip.rows > 1 ? 4 : 1));
    return (Extent){(int)(room / columns), (int)columns};
}

static inline Extent part_at(Extent strip, Extent most, int row, int column) {
    return (Extent){(int)smaller(most.rows, strip.rows - row),
                    (int)smaller(most.columns, strip.columns - column)};
}

// Rows with no gaps between them are one long row.
static inline Extent joined_rows(const View *a, const View *b, Extent extent) {
    bool has_gaps = a->row_step != extent.columns || b->row_step != extent.columns;
    return has_gaps ? extent : (Extent){1, extent.rows * extent.columns};
}

static inline int64_t integer_at(const View *view, int row, int column) {
    return ((const int64_t *)view->data)[row * view->row_step + column * view->column_step];
}

static inline void *row_start(const Place *place, int row) {
    return element_at(view_from(place->linear, row, 0, place->size).data,
                      integer_at(&place->row_offsets, row, 0), place->size);
}

static inline int64_t offset_in_row(const Place *place, int row, int column) {
    return (int64_t)((uint64_t)(column * place->linear.column_step) +
                     (uint64_t)integer_at(&place->column_offsets, row, column));
}

static inline ByteRows byte_rows(const Place *place, const View *bytes) {
    return (ByteRows){bytes->data, bytes->row_step, place->type == THIMBLE_INT8, place->zero};
}

// Copies the elements as they are stored. One that is not valid is 0, or the fill if it is float32.
void machine_pick(const Kernels *kernels, const Place *place, const View *out, Extent extent);

#endif
