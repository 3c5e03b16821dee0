// Bringing a product's operands into the form that the kernels read.
#include "runtime/cpu/product/product.h"

#include "base/element.h"

#include <string.h>

static bool is_inside(const Position *axis, int64_t begin, int64_t extent) {
    return begin >= 0 && begin + (extent - 1) * axis->spacing < axis->input_extent;
}

static bool outer_axes_are_inside(const Product *product, const Box *box) {
    for (int axis = 0; axis < product->position_count - 2; axis++) {
        if (!is_inside(&product->positions[axis], box->corner[axis], 1)) {
            return false;
        }
    }
    return true;
}

Image image_at(const Product *product, const CpuAccess *access, const int64_t *corner) {
    const HostLaunch *launch = product->launch;
    int count = product->position_count;
    float *elements = launch_operand(launch, access->operand);
    int64_t offset = access_offset(launch, access, corner, count + 1);
    int64_t y_step = launch_size(launch, access->strides[count - 2]);
    int64_t x_step = launch_size(launch, access->strides[count - 1]);
    if (product->words->bytes) {
        return (Image){elements + offset / CPU_QUAD, y_step / CPU_QUAD, x_step / CPU_QUAD};
    }
    return (Image){float_at(elements, offset), y_step * product->y->spacing,
                   x_step * product->x->spacing};
}

// The operands take turns with one machine, which is made again only for another formula or for a
// larger block than it expects.
static Machine *operand_machine(const Product *product, const Workspace *space,
                                const CpuFormula *formula, int axis_count, Extent extent) {
    Machine *machine = space->operand_machine;
    if (machine->formula == formula && extent.rows <= machine->domain.extents[axis_count - 2] &&
        extent.columns <= machine->domain.extents[axis_count - 1]) {
        return machine;
    }
    MachineDomain domain = {.axis_count = axis_count};
    domain.extents[axis_count - 2] = extent.rows;
    domain.extents[axis_count - 1] = extent.columns;
    return machine_create(product->launch, formula, &domain, machine,
                          product->scratch.operand_strips);
}

void evaluate_piece(const Product *product, const Workspace *space, uint32_t piece, const Box *box,
                    Image to) {
    Extent extent = {box->width, box->channels};
    Machine *machine = operand_machine(product, space, &product->words->pieces[piece].formula,
                                       product->position_count + 1, extent);
    machine_run_block(machine, box->corner, box->height, extent, to);
}

static void gather_floats(const Product *product, const Workspace *space, uint32_t piece,
                          const Box *box, Image patch) {
    const HostLaunch *launch = product->launch;
    const CpuAccess *access = byte_read(product, piece);
    if (access) {
        widen_box(product, access, box, patch);
        return;
    }
    access = cpu_plain_input(product->words, piece);
    if (!access) {
        evaluate_piece(product, space, piece, box, patch);
        return;
    }
    Image source = image_at(product, access, box->corner);
    ptrdiff_t channel_step = launch_size(launch, access->strides[product->position_count]);
    for (int y = 0; y < box->height; y++) {
        View from = {source.data + y * source.y_step, source.x_step, channel_step};
        View to = {patch.data + y * patch.y_step, patch.x_step, 1};
        launch->kernels->copy(&from, &to, (Extent){box->width, box->channels});
    }
}

// Makes padding of `count` positions of a row.
static void clear(const Product *product, Image patch, int y, int x, int count) {
    const CpuByteProduct *bytes = product->words->bytes;
    if (count > 0) {
        memset(patch.data + y * patch.y_step + x * patch.x_step, bytes ? (int)bytes->zero : 0,
               sizeof(float) * count * patch.x_step);
    }
}

// Which of `extent` positions from `begin` on are inside the input.
static Span clip(const Position *axis, int64_t begin, int extent) {
    int64_t before = larger(-begin, 0);
    int64_t within = larger(axis->input_extent - begin, 0);
    if (axis->spacing > 1) {
        before = divide_up(before, axis->spacing);
        within = divide_up(within, axis->spacing);
    }
    int first = (int)smaller(before, extent);
    return (Span){first, (int)larger(smaller(within, extent), first)};
}

// For a box that is inside the input.
static void gather_pieces(const Product *product, const Workspace *space, const Box *box,
                          Image patch) {
    int count = product->position_count;
    int64_t first_channel = box->corner[count];
    Box part = *box;
    for (uint32_t i = 0; i < product->words->header->piece_count; i++) {
        const CpuPiece *piece = &product->words->pieces[i];
        int64_t piece_begin = launch_size(product->launch, piece->channels->begin);
        int64_t piece_end = piece_begin + launch_size(product->launch, piece->channels->extent);
        int64_t begin = larger(piece_begin, first_channel);
        int64_t end = smaller(piece_end, first_channel + box->channels);
        if (begin >= end) {
            continue;
        }
        part.corner[count] = begin - piece_begin;
        part.channels = (int)(end - begin);
        if (product->words->bytes) {
            gather_bytes(product, space, i, &part, patch, begin - first_channel);
        } else {
            Image to = patch;
            to.data += begin - first_channel;
            gather_floats(product, space, i, &part, to);
        }
    }
}

static void gather_input(const Product *product, const Workspace *space, const Box *box,
                         Image patch) {
    int count = product->position_count;
    Span rows = {0};
    Span columns = {0};
    if (outer_axes_are_inside(product, box)) {
        rows = clip(product->y, box->corner[count - 2], box->height);
        columns = clip(product->x, box->corner[count - 1], box->width);
    }
    for (int y = 0; y < box->height; y++) {
        bool is_padding = y < rows.first || y >= rows.end;
        clear(product, patch, y, 0, is_padding ? columns.end : columns.first);
        clear(product, patch, y, columns.end, box->width - columns.end);
    }

    Box inside = *box;
    inside.corner[count - 2] += rows.first * product->y->spacing;
    inside.corner[count - 1] += columns.first * product->x->spacing;
    inside.height = rows.end - rows.first;
    inside.width = columns.end - columns.first;
    if (inside.height > 0 && inside.width > 0) {
        patch.data += rows.first * patch.y_step + columns.first * patch.x_step;
        gather_pieces(product, space, &inside, patch);
    }
}

bool is_all_padding(const Product *product, const Box *box) {
    int count = product->position_count;
    Span rows = clip(product->y, box->corner[count - 2], box->height);
    Span columns = clip(product->x, box->corner[count - 1], box->width);
    return rows.first == rows.end || columns.first == columns.end ||
           !outer_axes_are_inside(product, box);
}

bool lies_in_place(const Product *product, const Box *box) {
    int count = product->position_count;
    return product->plain_input && outer_axes_are_inside(product, box) &&
           is_inside(product->y, box->corner[count - 2], box->height) &&
           is_inside(product->x, box->corner[count - 1], box->width);
}

Image locate_input(const Product *product, const Workspace *space, const Box *box) {
    ptrdiff_t inputs = product->words->bytes ? divide_up(box->channels, CPU_QUAD) : box->channels;
    Image patch = {space->patch, box->width * inputs, inputs};
    if (box->channels == 0) {
        return patch;
    }
    if (lies_in_place(product, box)) {
        return image_at(product, product->plain_input, box->corner);
    }
    INVARIANT(sizeof(float) * box->height * patch.y_step <= product->scratch.patch);
    gather_input(product, space, box, patch);
    return patch;
}

// The piece that has this channel, which is then counted from the piece's first.
static uint32_t find_piece(const Product *product, int64_t *channel, int64_t *remaining) {
    uint32_t piece = product->words->header->piece_count - 1;
    const CpuPiece *pieces = product->words->pieces;
    while (piece > 0 && launch_size(product->launch, pieces[piece].channels->begin) > *channel) {
        piece--;
    }
    *channel -= launch_size(product->launch, pieces[piece].channels->begin);
    *remaining = launch_size(product->launch, pieces[piece].channels->extent) - *channel;
    return piece;
}

PaddedImage locate_padded_input(const Product *product, const Workspace *space, Box *box) {
    int count = product->position_count;
    Box in_piece = *box;
    int64_t remaining = 0;
    uint32_t piece = find_piece(product, &in_piece.corner[count], &remaining);
    if (remaining < box->channels && remaining >= CPU_PANEL) {
        box->channels = (int)(remaining - remaining % CPU_PANEL);
    }
    const CpuAccess *access = cpu_plain_input(product->words, piece);
    if (access && remaining >= box->channels && outer_axes_are_inside(product, box) &&
        launch_size(product->launch, access->strides[count]) == 1) {
        return (PaddedImage){image_at(product, access, in_piece.corner),
                             clip(product->y, box->corner[count - 2], box->height),
                             clip(product->x, box->corner[count - 1], box->width)};
    }
    int64_t room = patch_floats(product) / box->height / box->width;
    box->channels = (int)even_part(box->channels, room, CPU_PANEL);
    return (PaddedImage){locate_input(product, space, box), {0, box->height}, {0, box->width}};
}

const void *weight_address(const Product *product, int64_t group, int64_t output, int64_t tap,
                           int64_t input) {
    int64_t depth = product->taps * product->inputs;
    int64_t row = tap * product->inputs + input;
    int64_t panel = group * divide_up(product->outputs, CPU_PANEL) + output / CPU_PANEL;
    int64_t offset = product->layout == CPU_WEIGHTS_ROWS
                         ? (group * product->outputs + output) * depth + row
                         : (panel * depth + row) * CPU_PANEL;
    const CpuProductHeader *header = product->words->header;
    size_t bytes = type_size(header->weight_type) * (size_t)product->channels_in_input;
    return (const char *)launch_operand(product->launch, header->weights) + offset * bytes;
}

void gather_weights(const Product *product, const Workspace *space, const Box *box,
                    int64_t first_input, int inputs) {
    int count = product->position_count;
    int64_t corner[CPU_MAX_AXES];
    memcpy(corner, box->corner, sizeof corner);
    corner[count] = first_input;
    Machine *machine = operand_machine(product, space, &product->words->weights, count + 2,
                                       (Extent){inputs, CPU_PANEL});
    for (int column = 0; column < box->channels; column += CPU_PANEL) {
        Image panel = {.data = space->weight_block + (ptrdiff_t)column * inputs,
                       .x_step = CPU_PANEL};
        Extent extent = {inputs, (int)smaller(CPU_PANEL, box->channels - column)};
        if (extent.columns < CPU_PANEL) {
            // The spare lanes are multiplied too, and leftover bits could be slow subnormals.
            memset(panel.data, 0, sizeof(float) * CPU_PANEL * inputs);
        }
        corner[count + 1] = box->corner[count] + column;
        machine_run_block(machine, corner, 1, extent, panel);
    }
}
