// Starting a product, and finishing its sums.
#include "runtime/cpu/product/product.h"

#include <assert.h>
#include <math.h>

static_assert(sizeof(Tables) <= CPU_TABLE_BYTES, "the tables fit their scratch");

Workspace create_workspace(const Product *product, int thread, Extent epilogue_block) {
    const CpuProductScratch *sizes = &product->scratch;
    char *tables = launch_scratch(product->launch, thread) + product->scratch_offset;
    char *operand_strips = tables + sizes->tables;
    char *epilogue_strips = operand_strips + sizes->operand_strips;
    char *weight_block = epilogue_strips + sizes->epilogue_strips;
    char *sum_tile = weight_block + sizes->weight_block;
    Workspace space = {.tables = (Tables *)tables,
                       .operand_machine = (Machine *)operand_strips,
                       .weight_block = (float *)weight_block,
                       .sum_tile = (float *)sum_tile,
                       .patch = (float *)(sum_tile + sizes->sum_tile),
                       .groups = tables + sizes->total - sizes->groups,
                       .spare = (float *)(tables + sizes->total)};
    if (sizes->operand_strips > 0) {
        space.operand_machine->formula = NULL;
    }
    if (sizes->epilogue_strips > 0) {
        MachineDomain domain = {.axis_count = product->position_count + 1};
        domain.extents[product->position_count - 1] = epilogue_block.rows;
        domain.extents[product->position_count] = epilogue_block.columns;
        space.epilogue = machine_create(product->launch, &product->words->epilogue, &domain,
                                        epilogue_strips, sizes->epilogue_strips);
    }
    return space;
}

double count_positions(const Product *product) {
    double positions = 1;
    for (int i = 0; i < product->position_count; i++) {
        positions *= (double)product->positions[i].extent;
    }
    return positions;
}

double count_multiplies(const Product *product) {
    return count_positions(product) * (double)(product->end_output - product->first_sum) *
           (double)product->groups * (double)product->taps * (double)product->inputs;
}

int64_t count_tasks(Product *product) {
    product->tile_count = product->groups;
    for (int i = 0; i < product->position_count; i++) {
        product->tile_count *= divide_up(product->positions[i].extent, product->positions[i].tile);
    }
    product->part_count =
        divide_up(product->end_output - product->first_sum, product->part_outputs);
    return product->tile_count * product->part_count;
}

Box locate_box(const Product *product, int64_t task, int64_t *group) {
    int count = product->position_count;
    bool is_outer = product->parts_are_outer;
    int64_t part = is_outer ? task / product->tile_count : task % product->part_count;
    int64_t tile = is_outer ? task % product->tile_count : task / product->part_count;
    *group = tile % product->groups;
    tile /= product->groups;

    Box box = {0};
    for (int i = count - 1; i >= 0; i--) {
        const Position *axis = &product->positions[i];
        int64_t tiles = divide_up(axis->extent, axis->tile);
        box.corner[i] = axis->begin + tile % tiles * axis->tile;
        tile /= tiles;
    }
    const Position *y = product->y;
    const Position *x = product->x;
    box.corner[count] = product->first_sum + part * product->part_outputs;
    box.height = (int)smaller(y->tile, y->begin + y->extent - box.corner[count - 2]);
    box.width = (int)smaller(x->tile, x->begin + x->extent - box.corner[count - 1]);
    box.channels = (int)smaller(product->part_outputs, product->end_output - box.corner[count]);
    return box;
}

void fill_row_table(ptrdiff_t *table, const Box *box, ptrdiff_t y_step, ptrdiff_t x_step) {
    for (int y = 0; y < box->height; y++) {
        for (int x = 0; x < box->width; x++) {
            *table++ = y * y_step + x * x_step;
        }
    }
    for (int i = 0; i < MAX_KERNEL_ROWS; i++) {
        table[i] = table[-1];
    }
}

OutputBox output_box(const Product *product, const Box *box, const Destination *to) {
    return (OutputBox){.image = to->sums,
                       .height = box->height,
                       .width = box->width,
                       .channels = box->channels,
                       .scale = to->scale,
                       .bias = to->bias,
                       .residual = to->residual,
                       .low = product->low,
                       .high = product->high};
}

Destination locate_destination(const Product *product, const Workspace *space, const Box *box,
                               int64_t group) {
    const HostLaunch *launch = product->launch;
    const CpuProductHeader *header = product->words->header;
    int count = product->position_count;
    int64_t channel = group * product->outputs + box->corner[count];
    Destination to = {
        .sums = {space->sum_tile, (ptrdiff_t)box->width * box->channels, box->channels},
        .scale = from_channel(product, header->scale, channel),
        .bias = from_channel(product, header->bias, channel)};
    if (!header->sums_in_output) {
        INVARIANT(sizeof(float) * box->height * to.sums.y_step <= product->scratch.sum_tile);
        return to;
    }
    const CpuAccess *access = output_access(product);
    to.offset = access_offset(launch, access, box->corner, count + 1) + group * product->outputs;
    bool has_floats = access->element_type == THIMBLE_FLOAT32;
    to.sums =
        (Image){has_floats ? (float *)launch_operand(launch, access->operand) + to.offset : NULL,
                launch_size(launch, access->strides[count - 2]) * product->y->spacing,
                launch_size(launch, access->strides[count - 1]) * product->x->spacing};
    if (header->residual != CPU_NONE) {
        to.residual = (const float *)launch_operand(launch, header->residual) + to.offset;
    }
    return to;
}

void prepare_sums(const Product *product, const Destination *to, int column, bool is_last,
                  ProductBlock *block) {
    block->sums = to->sums.data ? to->sums.data + column : NULL;
    bool starts_with_bias = !to->scale && !product->words->bytes;
    bool adds_bias = starts_with_bias ? !block->continues : is_last;
    block->bias = adds_bias && to->bias ? to->bias + column : NULL;
    block->low = product->low;
    block->high = product->high;
    if (is_last) {
        block->scale = to->scale ? to->scale + column : NULL;
        block->residual = to->residual ? to->residual + column : NULL;
        block->clamps = block->low > -INFINITY || block->high < INFINITY;
    }
}

void run_epilogue(const Product *product, const Workspace *space, Box box, int64_t group,
                  Image sums) {
    int count = product->position_count;
    int64_t dropped = larger(product->first_output - box.corner[count], 0);
    if (!space->epilogue || dropped >= box.channels) {
        return;
    }
    box.corner[count] += group * product->outputs + dropped;
    Extent extent = {box.width, box.channels - (int)dropped};
    sums.data += dropped;
    float factor = 1;
    const CpuAccess *bytes = byte_store(product, &factor);
    if (bytes && factor == 1) {
        box.channels = extent.columns;
        quantize_box(product, bytes, &box, sums);
        return;
    }
    machine_run_block(space->epilogue, box.corner, box.height, extent, sums);
}

static const CpuAccess *find_plain_input(const Product *product) {
    const CpuProduct *words = product->words;
    const CpuAccess *access = words->header->piece_count == 1 ? cpu_plain_input(words, 0) : NULL;
    if (!access) {
        return NULL;
    }
    if (words->bytes) {
        return has_whole_quads(product, access) ? access : NULL;
    }
    bool has_one_channel = launch_size(product->launch, words->pieces[0].channels->extent) == 1;
    int64_t channel_step = launch_size(product->launch, access->strides[product->position_count]);
    return has_one_channel || channel_step == 1 ? access : NULL;
}

// Returns false if there is nothing to compute.
static bool resolve_sizes(Product *product) {
    const HostLaunch *launch = product->launch;
    const CpuProductHeader *header = product->words->header;
    bool has_outputs = true;
    product->taps = 1;
    for (int i = 0; i < product->position_count; i++) {
        const CpuPositionAxis *axis = &product->words->positions[i];
        product->positions[i] = (Position){.begin = launch_size(launch, axis->range.begin),
                                           .extent = launch_size(launch, axis->range.extent),
                                           .input_extent = launch_size(launch, axis->input_extent),
                                           .padding = launch_size(launch, axis->padding),
                                           .taps = axis->taps,
                                           .stride = axis->stride,
                                           .dilation = axis->dilation,
                                           .spacing = 1,
                                           .tile = 1,
                                           .chunk_taps = 1};
        // Input beyond the window's reach may not have been computed yet, so it counts as padding.
        Position *position = &product->positions[i];
        int64_t reach = input_span(position, position->begin + position->extent, position->taps);
        position->input_extent = smaller(position->input_extent, reach - position->padding);
        product->taps *= axis->taps;
        has_outputs &= position->extent > 0;
    }
    product->channels_in_input = product->words->bytes ? CPU_QUAD : 1;
    product->input_channels = launch_size(launch, header->inputs);
    product->inputs = divide_up(product->input_channels, product->channels_in_input);
    product->outputs = launch_size(launch, header->outputs);
    product->first_output = launch_size(launch, header->channels.begin);
    product->end_output = product->first_output + launch_size(launch, header->channels.extent);
    product->first_sum = product->first_output / CPU_PANEL * CPU_PANEL;
    product->low = launch_float(launch, header->low);
    product->high = launch_float(launch, header->high);
    return has_outputs && product->first_output < product->end_output;
}

bool start_product(Product *product, const HostLaunch *launch, const CpuProduct *words) {
    *product = (Product){.launch = launch,
                         .words = words,
                         .scratch = cpu_product_scratch(words),
                         .layout = words->header->weight_layout,
                         .position_count = (int)words->header->position_count,
                         .groups = words->header->groups};
    product->y = &product->positions[product->position_count - 2];
    product->x = &product->positions[product->position_count - 1];
    if (!resolve_sizes(product)) {
        return false;
    }
    product->plain_input = find_plain_input(product);
    return true;
}

void run_product(const HostLaunch *launch, const CpuProduct *words) {
    Product product;
    if (!start_product(&product, launch, words) || try_gemv(&product) || try_stencil(&product) ||
        try_byte_winograd(&product)) {
        return;
    }
    choose_shortcut(&product);
    bool skips_winograd = product.shortcut && product.shortcut->outruns_winograd;
    if (skips_winograd || (!try_winograd(&product) && !try_winograd_lines(&product))) {
        run_direct(&product);
    }
}
