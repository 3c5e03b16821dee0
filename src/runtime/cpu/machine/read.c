// Reading strips from tensors.
#include "runtime/cpu/machine/place.h"

#include <math.h>

enum {
    LONG_RUN = 6 // on average, for copying runs to beat copying elements
};

// NULL if it holds throughout the strip.
static const Register *unless_always_true(const Machine *machine, const Register *condition) {
    bool holds = !condition || machine->launch->kernels->all_hold(&condition->view, machine->strip);
    return holds ? NULL : condition;
}

static bool has_whole_rows(const Place *place) {
    return place->linear.column_step == 1 && !place->has_column_guard && !place->has_column_offsets;
}

// The valid ones among some columns that are alike in every row.
typedef struct Columns {
    int count;
    int run_count;
    int places[CHUNK_COLUMNS];
    int64_t offsets[CHUNK_COLUMNS];
} Columns;

static bool continues_run(const Columns *columns, int i) {
    return i > 0 && columns->places[i] == columns->places[i - 1] + 1 &&
           columns->offsets[i] == columns->offsets[i - 1] + 1;
}

static void find_columns(const Place *place, int begin, int end, Columns *columns) {
    columns->count = 0;
    columns->run_count = 0;
    for (int column = begin; column < end; column++) {
        if (integer_at(&place->column_is_valid, 0, column)) {
            columns->places[columns->count] = column;
            columns->offsets[columns->count] = offset_in_row(place, 0, column);
            columns->run_count += !continues_run(columns, columns->count);
            columns->count++;
        }
    }
}

static void gather_run(const Kernels *kernels, const Place *place, int64_t offset, int column,
                       const View *out, Extent extent) {
    Gather gather = {.from = {float_at(place->linear.data, offset), place->linear.row_step, 1},
                     .offsets = place->row_offsets,
                     .is_valid = place->row_is_valid,
                     .fill = place->fill};
    View to = {(float *)out->data + column, out->row_step, 1};
    kernels->gather_rows(&gather, &to, extent);
}

static void copy_columns(const Kernels *kernels, const Place *place, const Columns *columns,
                         const View *out, int rows) {
    if (columns->count >= columns->run_count * LONG_RUN) {
        for (int first = 0, i = 1; i <= columns->count; i++) {
            if (i == columns->count || !continues_run(columns, i)) {
                gather_run(kernels, place, columns->offsets[first], columns->places[first], out,
                           (Extent){rows, i - first});
                first = i;
            }
        }
        return;
    }
    for (int row = 0; row < rows; row++) {
        if (integer_at(&place->row_is_valid, row, 0)) {
            const float *from = row_start(place, row);
            float *to = (float *)out->data + row * out->row_step;
            for (int i = 0; i < columns->count; i++) {
                to[columns->places[i]] = *float_at(from, columns->offsets[i]);
            }
        }
    }
}

// How far the offsets rise over LONG_RUN columns. A resize or a gather repeats or skips columns
// all along its row, so a few tell whether it has runs.
static uint64_t sample_rise(const Place *place, int columns) {
    if (place->linear.column_step != 0 || place->column_offsets.column_step == 0) {
        return LONG_RUN;
    }
    const uint64_t *offsets = place->column_offsets.data;
    if (columns < 2 * LONG_RUN + 2) {
        return UINT64_MAX;
    }
    // One sample may span the end of a run.
    const uint64_t *middle = offsets + columns / 2;
    uint64_t before = middle[-1] - middle[-1 - LONG_RUN];
    uint64_t after = middle[LONG_RUN] - middle[0];
    return before < after ? before : after;
}

// For float32 whose columns follow one pattern in every row, as in a concatenation. It fills
// the whole strip first, so that must not be the memory that it reads.
static void gather_columns(const Kernels *kernels, Place *place, const View *out, Extent extent) {
    if (is_guarded(place)) {
        kernels->copy(&(View){&place->fill}, out, extent);
    }
    for (int begin = 0; begin < extent.columns; begin += CHUNK_COLUMNS) {
        Columns columns;
        find_columns(place, begin, (int)smaller(begin + CHUNK_COLUMNS, extent.columns), &columns);
        copy_columns(kernels, place, &columns, out, extent.rows);
    }
}

static void read_floats(const Kernels *kernels, Place *place, const View *out, Extent extent) {
    View source = place->linear;
    if (is_linear(place) && !is_guarded(place)) {
        kernels->copy(&source, out, extent);
        return;
    }
    uint64_t rise = sample_rise(place, extent.columns);
    // Looking for runs pays only if many rows share them.
    bool stretches =
        rise < LONG_RUN || (rise == LONG_RUN && extent.columns > LONG_RUN * extent.rows &&
                            place->has_column_offsets && !place->linear.column_step);
    if (has_whole_rows(place)) {
        gather_run(kernels, place, 0, 0, out, extent);
    } else if (rows_are_alike(place) && stretches && !is_guarded(place)) {
        Gather gather = {.from = source, .offsets = place->row_offsets};
        kernels->stretch_rows(&gather, place->column_offsets.data, out, extent);
    } else if (rows_are_alike(place) && rise == LONG_RUN && extent.rows > 1 &&
               out->data != source.data) {
        gather_columns(kernels, place, out, extent);
    } else if (source.column_step == 1 && place->column_is_valid.column_step &&
               !place->has_column_offsets && !place->has_row_guard) {
        for (int row = 0; row < extent.rows; row++) {
            kernels->copy_where(view_from(place->column_is_valid, row, 0, sizeof(int64_t)).data,
                                row_start(place, row), place->fill, floats_from(*out, row, 0).data,
                                extent.columns);
        }
    } else {
        machine_pick(kernels, place, out, extent);
    }
}

// ---- Elements that are narrower than their values ----

static void widen_rows(const Kernels *kernels, const Place *place, ValueType type, const View *from,
                       const View *to, Extent extent) {
    if (type == VALUE_FLOAT && place->size == 1) {
        ByteRows bytes = byte_rows(place, from);
        kernels->read_bytes(&bytes, to, extent);
        return;
    }
    extent = joined_rows(from, to, extent);
    for (int row = 0; row < extent.rows; row++) {
        kernels->load_elements(place->type, view_from(*from, row, 0, place->size).data,
                               view_from(*to, row, 0, value_bytes(type)).data, extent.columns);
    }
}

// Rows that are evenly spaced and all valid, or all not, go together.
static void read_whole_rows(const Kernels *kernels, const Place *place, ValueType type,
                            const View *out, Extent extent) {
    for (int row = 0, end = 1; row < extent.rows; row = end++) {
        bool is_valid = integer_at(&place->row_is_valid, row, 0);
        if (!place->has_row_offsets && !place->has_row_guard) {
            end = extent.rows;
        }
        while (!place->has_row_offsets && end < extent.rows &&
               (integer_at(&place->row_is_valid, end, 0) != 0) == is_valid) {
            end++;
        }
        View to = view_from(*out, row, 0, value_bytes(type));
        Extent part = {end - row, extent.columns};
        if (is_valid) {
            View from = place->linear;
            from.data = row_start(place, row);
            widen_rows(kernels, place, type, &from, &to, part);
        } else {
            float fill = place->fill;
            View from = {type == VALUE_FLOAT ? (void *)&fill : &no_offset};
            kernels->move(&from, &to, part, value_bytes(type));
        }
    }
}

static void fill_invalid(const Place *place, const View *out, Extent extent) {
    for (int row = 0; row < extent.rows; row++) {
        bool row_is_valid = integer_at(&place->row_is_valid, row, 0);
        float *floats = floats_from(*out, row, 0).data;
        for (int column = 0; column < extent.columns; column++) {
            if (!row_is_valid || !integer_at(&place->column_is_valid, row, column)) {
                floats[column] = place->fill;
            }
        }
    }
}

static void read_in_chunks(const Kernels *kernels, const Place *place, ValueType type,
                           const View *out, Extent extent) {
    _Alignas(64) char chunk[CHUNK_BYTES];
    bool needs_fill =
        is_guarded(place) && (place->zero || place->fill != 0 || signbit(place->fill));
    Extent most = chunk_extent(place, extent);
    for (int row = 0; row < extent.rows; row += most.rows) {
        for (int column = 0; column < extent.columns; column += most.columns) {
            Extent part = part_at(extent, most, row, column);
            Place corner = place_from(*place, row, column);
            View staged = {chunk, part.columns, 1};
            View to = view_from(*out, row, column, value_bytes(type));
            machine_pick(kernels, &corner, &staged, part);
            widen_rows(kernels, place, type, &staged, &to, part);
            if (needs_fill) {
                fill_invalid(&corner, &to, part);
            }
        }
    }
}

void machine_read(const Machine *machine, Register *reg, const View *out) {
    const Kernels *kernels = machine->launch->kernels;
    Register *const *arguments = reg->arguments;
    const Register *row_guard = unless_always_true(machine, arguments[READ_ROW_IS_VALID]);
    const Register *column_guard = unless_always_true(machine, arguments[READ_COLUMN_IS_VALID]);
    if (reg->may_point && !row_guard && !column_guard) {
        reg->view =
            strip_view(machine, reg->access, arguments[READ_ROW_OFFSET], value_bytes(reg->type));
        return;
    }
    Place place;
    find_place(machine, reg->access, arguments[READ_ROW_OFFSET], arguments[READ_COLUMN_OFFSET],
               &place);
    place.row_is_valid = view_or(row_guard, &always_valid);
    place.column_is_valid = view_or(column_guard, &always_valid);
    place.has_row_guard = row_guard != NULL;
    place.has_column_guard = column_guard != NULL;
    place.fill = arguments[READ_FILL] ? *(const float *)arguments[READ_FILL]->view.data : 0;

    Extent extent = machine_extent(machine, reg->varies);
    if (place.type == THIMBLE_FLOAT32) {
        read_floats(kernels, &place, out, extent);
    } else if (reg->only_moves || place.size == value_bytes(reg->type)) {
        machine_pick(kernels, &place, out, extent);
    } else if (has_whole_rows(&place)) {
        read_whole_rows(kernels, &place, reg->type, out, extent);
    } else {
        read_in_chunks(kernels, &place, reg->type, out, extent);
    }
}
