// Runs attention's formulas for a tile: its operands, its score and its epilogue.
#include "base/element.h"
#include "runtime/cpu/attention/attention.h"

#include <string.h>

Attender attender_create(const Attention *attention, int thread) {
    const CpuAttentionHeader *header = attention->words->header;
    const CpuAttentionScratch *parts = &attention->scratch;
    char *scratch = launch_scratch(attention->launch, thread);
    int64_t *firsts = (int64_t *)(scratch + parts->rows);
    int64_t *ends = firsts + CPU_ATTENTION_MOST_ROWS;
    float *greatest = (float *)(ends + CPU_ATTENTION_MOST_ROWS);
    bool is_few = attention->has_few_rows;
    int multiple = is_few ? CPU_PANEL : 1;
    return (Attender){.attention = attention,
                      .scratch = scratch,
                      .tile = -1,
                      .firsts = firsts,
                      .ends = ends,
                      .operand = (float *)(scratch + parts->operand),
                      .block = {.has_few_rows = is_few,
                                .depth = (int)round_up(header->depth, multiple),
                                .width = (int)round_up(header->width, multiple),
                                .pitch = is_few ? CPU_ATTENTION_BLOCK_KEYS : parts->row_pitch,
                                .scale = launch_float(attention->launch, header->scale),
                                .queries = (float *)(scratch + parts->queries),
                                .scores = (float *)(scratch + parts->scores),
                                .greatest = greatest,
                                .totals = greatest + CPU_ATTENTION_MOST_ROWS,
                                .sums = (float *)(scratch + parts->sums)}};
}

static bool has_formula(const Attender *attender, CpuAttentionRole role) {
    return attender->attention->words->formulas[role].counts.instructions > 0;
}

// The most that its last two axes ever span.
static Extent largest_block(const Attention *attention, CpuAttentionRole role) {
    const CpuAttentionHeader *header = attention->words->header;
    int queries = attention->tile_queries;
    int keys = (int)smaller(attention->keys, CPU_ATTENTION_BLOCK_KEYS);
    const Extent extents[] = {[CPU_ATTENTION_QUERIES] = {queries, (int)header->depth},
                              [CPU_ATTENTION_KEYS] = {keys, (int)header->depth},
                              [CPU_ATTENTION_VALUES] = {keys, (int)header->width},
                              [CPU_ATTENTION_RESULT] = {queries, (int)header->width},
                              [CPU_ATTENTION_SCORE] = {queries, keys},
                              [CPU_ATTENTION_TURNED_SCORE] = {keys, queries},
                              [CPU_ATTENTION_KEY_RANGE] = {2, queries},
                              [CPU_ATTENTION_SINK] = {1, queries}};
    return extents[role];
}

static Machine *machine_for(Attender *attender, CpuAttentionRole role) {
    const Attention *attention = attender->attention;
    if (!attender->machines[role]) {
        Extent largest = largest_block(attention, role);
        MachineDomain domain = {.axis_count = attention->head_axis + 3};
        domain.extents[attention->head_axis + 1] = largest.rows;
        domain.extents[attention->head_axis + 2] = largest.columns;
        attender->machines[role] =
            machine_create(attention->launch, &attention->words->formulas[role], &domain,
                           attender->scratch + attention->scratch.machines[role],
                           attention->scratch.machine_bytes[role]);
    }
    return attender->machines[role];
}

// The elements of a plain access from the attender's corner on.
static View plain_view(const Attender *attender, const CpuAccess *access) {
    const HostLaunch *launch = attender->attention->launch;
    int head_axis = attender->attention->head_axis;
    int64_t offset = access_offset(launch, access, attender->corner, head_axis + 3);
    return (View){element_at(launch_operand(launch, access->operand), offset,
                             type_size(access->element_type)),
                  launch_size(launch, access->strides[head_axis + 1]),
                  launch_size(launch, access->strides[head_axis + 2])};
}

static void move_corner(Attender *attender, int64_t row, int64_t column) {
    attender->corner[attender->attention->head_axis + 1] = row;
    attender->corner[attender->attention->head_axis + 2] = column;
}

// From the attender's corner on. The image's layers are heads.
static void evaluate(Attender *attender, CpuAttentionRole role, int heads, Extent extent,
                     Image image) {
    const Attention *attention = attender->attention;
    if (attention->scratch.machine_bytes[role] > 0) {
        machine_run_block(machine_for(attender, role), attender->corner, heads, extent, image);
        return;
    }
    const CpuAccess *access = cpu_plain_access(&attention->words->formulas[role]);
    View tensor = plain_view(attender, access);
    int64_t head_step = launch_size(attention->launch, access->strides[attention->head_axis]);
    bool stores = role == CPU_ATTENTION_RESULT;
    for (int head = 0; head < heads; head++) {
        View outer = {float_at(tensor.data, head * head_step), tensor.row_step, tensor.column_step};
        View own = {image.data + head * image.y_step, image.x_step, 1};
        attention->launch->kernels->copy(stores ? &own : &outer, stores ? &outer : &own, extent);
    }
}

void locate_tile(Attender *attender, int64_t tile) {
    const Attention *attention = attender->attention;
    const CpuAttention *words = attention->words;
    int64_t query_tiles = divide_up(attention->queries, attention->tile_queries);
    int64_t query = tile % query_tiles * attention->tile_queries;
    attender->first_query = launch_size(attention->launch, words->header->queries.begin) + query;
    attender->queries = (int)smaller(attention->tile_queries, attention->queries - query);
    tile /= query_tiles;

    int64_t head_tiles = divide_up(words->header->heads, attention->tile_heads);
    int64_t head = tile % head_tiles * attention->tile_heads;
    attender->corner[attention->head_axis] = head;
    attender->heads = (int)smaller(attention->tile_heads, words->header->heads - head);
    attender->block.rows = attender->heads * attender->queries;
    tile /= head_tiles;

    for (int axis = attention->head_axis - 1; axis >= 0; axis--) {
        int64_t extent = launch_size(attention->launch, words->batch[axis].extent);
        attender->corner[axis] =
            launch_size(attention->launch, words->batch[axis].begin) + tile % extent;
        tile /= extent;
    }
}

static void load_queries(Attender *attender) {
    const Attention *attention = attender->attention;
    const AttentionBlock *block = &attender->block;
    int depth = (int)attention->words->header->depth;
    float *queries = (float *)(attender->scratch + attention->scratch.queries);
    // What pads them is multiplied too.
    if (block->has_few_rows ? depth % CPU_PANEL : block->rows % CPU_PANEL) {
        memset(queries, 0, attention->scratch.sums - attention->scratch.queries);
    }
    Image lines = {block->has_few_rows ? queries : attender->operand,
                   (ptrdiff_t)attender->queries * block->depth, block->depth};
    move_corner(attender, attender->first_query, 0);
    evaluate(attender, CPU_ATTENTION_QUERIES, attender->heads, (Extent){attender->queries, depth},
             lines);
    if (!block->has_few_rows) {
        attention->launch->kernels->copy(&(View){lines.data, 1, depth},
                                         &(View){queries, block->pitch, 1},
                                         (Extent){depth, block->rows});
    }
}

static void load_key_ranges(Attender *attender) {
    bool has_ranges = has_formula(attender, CPU_ATTENTION_KEY_RANGE);
    if (has_ranges) {
        move_corner(attender, 0, attender->first_query);
        Image ranges = {(float *)attender->firsts, attender->queries, CPU_ATTENTION_MOST_ROWS};
        evaluate(attender, CPU_ATTENTION_KEY_RANGE, attender->heads, (Extent){2, attender->queries},
                 ranges);
    }
    int64_t keys = attender->attention->keys;
    for (int row = 0; row < attender->block.rows; row++) {
        attender->firsts[row] = has_ranges ? smaller(larger(attender->firsts[row], 0), keys) : 0;
        attender->ends[row] = has_ranges ? smaller(larger(attender->ends[row], 0), keys) : keys;
    }
}

void load_tile(Attender *attender, int64_t tile) {
    if (attender->tile != tile) {
        attender->tile = tile;
        locate_tile(attender, tile);
        load_queries(attender);
        load_key_ranges(attender);
    }
}

void load_sinks(Attender *attender) {
    const AttentionBlock *block = &attender->block;
    if (has_formula(attender, CPU_ATTENTION_SINK)) {
        move_corner(attender, 0, attender->first_query);
        evaluate(attender, CPU_ATTENTION_SINK, attender->heads, (Extent){1, attender->queries},
                 (Image){block->greatest, attender->queries, attender->queries});
        for (int row = 0; row < block->rows; row++) {
            block->totals[row] = 1;
        }
    }
}

static int line_length(const Attention *attention, CpuAttentionRole role) {
    const CpuAttentionHeader *header = attention->words->header;
    return (int)(role == CPU_ATTENTION_KEYS ? header->depth : header->width);
}

// Many rows read each line again and again, which only a copy keeps in the cache at any stride.
KeyLines lines_in_place(Attender *attender, CpuAttentionRole role, int64_t first_key) {
    const Attention *attention = attender->attention;
    const CpuAccess *access = cpu_plain_access(&attention->words->formulas[role]);
    move_corner(attender, first_key, 0);
    if (!attention->has_few_rows || !access || line_length(attention, role) % CPU_PANEL != 0) {
        return (KeyLines){0};
    }
    View view = plain_view(attender, access);
    thimble_type type = (thimble_type)access->element_type;
    bool suits = view.column_step == 1 && (type == THIMBLE_FLOAT32 || type == THIMBLE_FLOAT16);
    return suits ? (KeyLines){view.data, view.row_step, type} : (KeyLines){0};
}

KeyLines locate_lines(Attender *attender, CpuAttentionRole role, int64_t first_key) {
    const Attention *attention = attender->attention;
    KeyLines lines = lines_in_place(attender, role, first_key);
    if (lines.data) {
        return lines;
    }
    int length = line_length(attention, role);
    int padding = (int)round_up(length, CPU_PANEL) - length;
    ptrdiff_t pitch = attention->scratch.operand_pitch;
    int keys = attender->block.key_count;
    evaluate(attender, role, 1, (Extent){keys, length}, (Image){attender->operand, 0, pitch});
    for (int key = 0; attention->has_few_rows && padding > 0 && key < keys; key++) {
        memset(attender->operand + key * pitch + length, 0, sizeof(float) * (size_t)padding);
    }
    return (KeyLines){attender->operand, pitch, THIMBLE_FLOAT32};
}

UpcomingLines upcoming_lines(Attender *attender, CpuAttentionRole role, int64_t first_key,
                             int64_t end_key) {
    const Attention *attention = attender->attention;
    const CpuAccess *access = cpu_plain_access(&attention->words->formulas[role]);
    if (attention->has_few_rows || !access || first_key >= end_key) {
        return (UpcomingLines){0};
    }
    move_corner(attender, first_key, 0);
    View view = plain_view(attender, access);
    int size = (int)type_size(access->element_type);
    int count = (int)smaller(end_key - first_key, CPU_ATTENTION_BLOCK_KEYS);
    return (UpcomingLines){view.data, view.row_step * size, line_length(attention, role) * size,
                           view.column_step == 1 ? count : 0};
}

void apply_score(Attender *attender, int64_t first_key) {
    const AttentionBlock *block = &attender->block;
    int queries = attender->queries;
    if (block->has_few_rows && has_formula(attender, CPU_ATTENTION_SCORE)) {
        move_corner(attender, attender->first_query, first_key);
        evaluate(attender, CPU_ATTENTION_SCORE, attender->heads,
                 (Extent){queries, block->key_count},
                 (Image){block->scores, queries * block->pitch, block->pitch});
    } else if (!block->has_few_rows && has_formula(attender, CPU_ATTENTION_TURNED_SCORE)) {
        move_corner(attender, first_key, attender->first_query);
        evaluate(attender, CPU_ATTENTION_TURNED_SCORE, attender->heads,
                 (Extent){block->key_count, queries},
                 (Image){block->scores, queries, block->pitch});
    }
}

void store_result(Attender *attender, View lines) {
    int width = (int)attender->attention->words->header->width;
    move_corner(attender, attender->first_query, 0);
    evaluate(attender, CPU_ATTENTION_RESULT, attender->heads, (Extent){attender->queries, width},
             (Image){lines.data, attender->queries * lines.row_step, lines.row_step});
}
