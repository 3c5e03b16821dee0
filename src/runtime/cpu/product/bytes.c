// The 8-bit tensors of a product: patches of quads, conversions to and from floats, and the end of
// an integer sum.
#include "runtime/cpu/product/product.h"

#include <string.h>

enum {
    STAGED_FLOATS = 1024
};

// ---- Patches of quads ----

bool has_whole_quads(const Product *product, const CpuAccess *access) {
    const HostLaunch *launch = product->launch;
    int count = product->position_count;
    // Their low bits are all clear only if every one of them is a multiple of a quad.
    uint64_t addresses = (uintptr_t)launch_operand(launch, access->operand);
    addresses |= (uint64_t)launch_size(launch, access->base) | (uint64_t)product->input_channels;
    for (int axis = 0; axis < count; axis++) {
        addresses |= (uint64_t)launch_size(launch, access->strides[axis]);
    }
    return addresses % CPU_QUAD == 0 && launch_size(launch, access->strides[count]) == 1;
}

// A row of positions, whose steps are in bytes.
static void copy_bytes(View from, uint8_t *to, ptrdiff_t to_step, Extent extent) {
    const uint8_t *source = from.data;
    size_t channels = (size_t)extent.columns;
    if (from.column_step == 1 && from.row_step == extent.columns && to_step == extent.columns) {
        memcpy(to, source, channels * (size_t)extent.rows);
    } else if (from.column_step == 1 && extent.columns >= CPU_QUAD) {
        for (int x = 0; x < extent.rows; x++) {
            memcpy(to + x * to_step, source + x * from.row_step, channels);
        }
    } else {
        for (int channel = 0; channel < extent.columns; channel++) {
            for (int x = 0; x < extent.rows; x++) {
                to[x * to_step + channel] = source[x * from.row_step + channel * from.column_step];
            }
        }
    }
}

// Pixels of two to four channels. A quad's spare bytes meet weights of 0, so they may as well be
// the next pixel's.
static void spread_pixels(const uint8_t *from, uint8_t *quads, Extent extent) {
    ptrdiff_t last = extent.rows - 1;
    for (ptrdiff_t x = 0; x < last; x++) {
        memcpy(quads + x * CPU_QUAD, from + x * extent.columns, CPU_QUAD);
    }
    memcpy(quads + last * CPU_QUAD, from + last * extent.columns, (size_t)extent.columns);
}

// The interpreter gives floats, which hold any byte exactly.
static void evaluate_row(const Product *product, const Workspace *space, uint32_t piece,
                         const Box *row, uint8_t *to, ptrdiff_t to_step) {
    int count = product->position_count;
    int most_channels = (int)smaller(row->channels, STAGED_FLOATS);
    int most_positions = STAGED_FLOATS / most_channels;
    for (int x = 0; x < row->width; x += most_positions) {
        for (int channel = 0; channel < row->channels; channel += most_channels) {
            Box box = *row;
            box.corner[count - 1] += x;
            box.corner[count] += channel;
            box.width = (int)smaller(most_positions, row->width - x);
            box.channels = (int)smaller(most_channels, row->channels - channel);
            float staged[STAGED_FLOATS];
            evaluate_piece(product, space, piece, &box, (Image){staged, 0, box.channels});
            ByteRows bytes = {.data = to + x * to_step + channel,
                              .row_step = to_step,
                              .zero = (int)product->words->bytes->zero};
            product->launch->kernels->store_bytes(&(View){staged, box.channels, 1}, &bytes,
                                                  (Extent){box.width, box.channels});
        }
    }
}

void gather_bytes(const Product *product, const Workspace *space, uint32_t piece, const Box *box,
                  Image patch, int64_t first_channel) {
    const HostLaunch *launch = product->launch;
    const CpuAccess *access = cpu_plain_input(product->words, piece);
    int count = product->position_count;
    ptrdiff_t to_step = patch.x_step * CPU_QUAD;
    Box row = *box;
    row.height = 1;
    for (int y = 0; y < box->height; y++, row.corner[count - 2]++) {
        uint8_t *to = (uint8_t *)(patch.data + y * patch.y_step) + first_channel;
        if (!access) {
            evaluate_row(product, space, piece, &row, to, to_step);
            continue;
        }
        uint8_t *elements = launch_operand(launch, access->operand);
        View from = {elements + access_offset(launch, access, row.corner, count + 1),
                     launch_size(launch, access->strides[count - 1]),
                     launch_size(launch, access->strides[count])};
        bool fills_quad = patch.x_step == 1 && product->words->header->piece_count == 1;
        if (fills_quad && from.row_step == 1) {
            launch->kernels->interleave_bytes(from.data, from.column_step, box->channels,
                                              (int32_t *)to, box->width);
        } else if (fills_quad && from.column_step == 1 && from.row_step == box->channels) {
            spread_pixels(from.data, to, (Extent){box->width, box->channels});
        } else {
            copy_bytes(from, to, to_step, (Extent){box->width, box->channels});
        }
    }
}

// ---- To and from floats ----

static bool has_contiguous_bytes(const Product *product, const CpuAccess *access) {
    bool has_bytes = access->element_type == THIMBLE_UINT8 || access->element_type == THIMBLE_INT8;
    return has_bytes && launch_size(product->launch, access->strides[product->position_count]) == 1;
}

const CpuAccess *byte_read(const Product *product, uint32_t piece) {
    const CpuFormula *formula = &product->words->pieces[piece].formula;
    const CpuInstruction *first = formula->instructions;
    bool only_reads = formula->counts.instructions == 1 && first->op == OP_READ;
    const CpuAccess *access = only_reads ? &formula->accesses[first->arguments[2]] : NULL;
    return access && has_contiguous_bytes(product, access) ? access : NULL;
}

const CpuAccess *byte_store(const Product *product, float *factor) {
    const CpuFormula *epilogue = &product->words->epilogue;
    const CpuInstruction *steps = epilogue->instructions;
    uint32_t count = epilogue->counts.instructions;
    bool scales = count == 3 && steps[1].op == OP_SYMBOL && steps[2].op == OP_MULTIPLY &&
                  steps[2].arguments[0] == 0 && steps[2].arguments[1] == 1;
    *factor = scales ? launch_float(product->launch, steps[1].arguments[0]) : 1;
    bool only_stores = steps[0].op == OP_ACCUMULATOR && (count == 1 || scales) &&
                       epilogue->outputs[0].value == count - 1;
    const CpuAccess *access = output_access(product);
    return only_stores && has_contiguous_bytes(product, access) ? access : NULL;
}

static ByteRows row_of_box(const Product *product, const CpuAccess *access, const Box *box, int y) {
    const HostLaunch *launch = product->launch;
    int count = product->position_count;
    int64_t offset = access_offset(launch, access, box->corner, count + 1) +
                     y * launch_size(launch, access->strides[count - 2]);
    return (ByteRows){(uint8_t *)launch_operand(launch, access->operand) + offset,
                      launch_size(launch, access->strides[count - 1]),
                      access->element_type == THIMBLE_INT8, access->zero};
}

void widen_box(const Product *product, const CpuAccess *access, const Box *box, Image to) {
    for (int y = 0; y < box->height; y++) {
        ByteRows bytes = row_of_box(product, access, box, y);
        View floats = {to.data + y * to.y_step, to.x_step, 1};
        product->launch->kernels->read_bytes(&bytes, &floats, (Extent){box->width, box->channels});
    }
}

void quantize_box(const Product *product, const CpuAccess *access, const Box *box, Image from) {
    for (int y = 0; y < box->height; y++) {
        ByteRows bytes = row_of_box(product, access, box, y);
        View floats = {from.data + y * from.y_step, from.x_step, 1};
        product->launch->kernels->store_bytes(&floats, &bytes, (Extent){box->width, box->channels});
    }
}

// ---- The end of a sum ----

ByteBlock describe_byte_block(const Product *product, const Workspace *space, const Box *box,
                              int64_t group, const Destination *to, int column) {
    const HostLaunch *launch = product->launch;
    const CpuByteProduct *words = product->words->bytes;
    const int32_t *weight_sums = launch_operand(launch, words->weight_sums);
    int64_t output = group * product->outputs + box->corner[product->position_count] + column;
    // The partial sums lie as a tile of finished ones would, and so can be finished in place.
    ByteBlock block = {.zero = (int)words->zero,
                       .weight_sums = weight_sums + output,
                       .partials =
                           has_many_chunks(product) ? (int32_t *)space->sum_tile + column : NULL,
                       .partial_step = box->channels,
                       .rounds = words->rounds,
                       .inner_factor = launch_float(launch, words->inner_factor),
                       .inner_low = launch_float(launch, words->inner_low),
                       .inner_high = launch_float(launch, words->inner_high),
                       .inner_step = launch_float(launch, words->inner_step),
                       .residual_zero = (int)words->residual_zero,
                       .residual_scale = launch_float(launch, words->residual_scale),
                       .factor = launch_float(launch, words->factor)};
    if (words->byte_residual != CPU_NONE) {
        const uint8_t *residual = launch_operand(launch, words->byte_residual);
        block.residual = residual + to->offset + column;
    }
    if (!to->sums.data) {
        const CpuAccess *access = output_access(product);
        block.output = (uint8_t *)launch_operand(launch, access->operand) + to->offset + column;
        block.output_zero = access->zero;
    }
    return block;
}
