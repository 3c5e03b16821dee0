// Cuts attention into tasks, and takes each through its keys.
#include "runtime/cpu/attention/attention.h"

#include <math.h>
#include <string.h>

typedef struct KeySpan {
    int64_t first;
    int64_t end;
} KeySpan;

// This part of the keys that any row of the tile attends to.
static KeySpan keys_of_part(const Attender *attender, int64_t part) {
    KeySpan all = {attender->attention->keys, 0};
    for (int row = 0; row < attender->block.rows; row++) {
        all.first = smaller(all.first, attender->firsts[row]);
        all.end = larger(all.end, attender->ends[row]);
    }
    int64_t count = larger(all.end - all.first, 0);
    int64_t length = round_up(divide_up(count, attender->attention->part_count), CPU_PANEL);
    int64_t first = all.first + part * length;
    return (KeySpan){first, smaller(first + length, all.end)};
}

static void clear_sums(const Attender *attender) {
    const AttentionBlock *block = &attender->block;
    for (int row = 0; row < round_up(block->rows, CPU_PANEL); row++) {
        block->greatest[row] = -INFINITY;
        block->totals[row] = 0;
    }
    size_t lines = (size_t)(block->has_few_rows ? block->rows : block->pitch);
    memset(block->sums, 0, sizeof(float) * lines * (size_t)block->width);
}

static void hide_keys_out_of_range(const Attender *attender, int64_t first_key) {
    const AttentionBlock *block = &attender->block;
    bool is_few = block->has_few_rows;
    ptrdiff_t key_step = is_few ? 1 : block->pitch;
    int64_t padded = round_up(block->key_count, is_few ? CPU_PANEL : 1);
    for (int row = 0; row < block->rows; row++) {
        float *scores = block->scores + row * (is_few ? block->pitch : 1);
        int64_t first = smaller(attender->firsts[row] - first_key, block->key_count);
        int64_t end = smaller(larger(attender->ends[row] - first_key, 0), block->key_count);
        for (int64_t key = 0; key < first; key++) {
            scores[key * key_step] = -INFINITY;
        }
        for (int64_t key = end; key < padded; key++) {
            scores[key * key_step] = -INFINITY;
        }
    }
}

static void attend(Attender *attender, KeySpan keys) {
    const Kernels *kernels = attender->attention->launch->kernels;
    AttentionBlock *block = &attender->block;
    for (int64_t key = keys.first; key < keys.end; key += CPU_ATTENTION_BLOCK_KEYS) {
        block->key_count = (int)smaller(CPU_ATTENTION_BLOCK_KEYS, keys.end - key);
        block->keys = locate_lines(attender, CPU_ATTENTION_KEYS, key);
        block->values = lines_in_place(attender, CPU_ATTENTION_VALUES, key); // to fetch them early
        block->upcoming = upcoming_lines(attender, CPU_ATTENTION_VALUES, key, keys.end);
        kernels->score_keys(block);
        apply_score(attender, key);
        hide_keys_out_of_range(attender, key);
        block->values = locate_lines(attender, CPU_ATTENTION_VALUES, key);
        block->upcoming =
            upcoming_lines(attender, CPU_ATTENTION_KEYS, key + block->key_count, keys.end);
        kernels->mix_values(block);
    }
}

static bool is_zeroed(const Attention *attention, float total) {
    uint32_t zeroed = attention->words->header->zeroed_rows;
    return attention->keys == 0 || (zeroed == ZEROES_HIDDEN_ROWS && total == 0) ||
           (zeroed == ZEROES_NAN_ROWS && !(total > 0));
}

static void finish_tile(Attender *attender) {
    const Attention *attention = attender->attention;
    const Kernels *kernels = attention->launch->kernels;
    const AttentionBlock *block = &attender->block;
    Extent extent = {block->rows, block->width};
    View lines = {block->has_few_rows ? block->sums : attender->operand, block->width, 1};
    if (!block->has_few_rows) {
        kernels->copy(&(View){block->sums, 1, block->pitch}, &lines, extent);
    }
    for (int row = 0; row < block->rows; row++) {
        if (is_zeroed(attention, block->totals[row])) {
            memset(floats_from(lines, row, 0).data, 0, sizeof(float) * (size_t)block->width);
            block->totals[row] = 1;
        }
    }
    kernels->apply(OP_DIVIDE, (View[]){lines, {block->totals, 1, 0}}, &lines, extent);
    store_result(attender, lines);
}

// ---- Parts: each row's sums, then each row's greatest score, then each row's total ----

static int64_t part_floats(const Attention *attention) {
    const CpuAttentionHeader *header = attention->words->header;
    return header->heads * attention->queries * (header->width + 2);
}

static float *part_of(const Attention *attention, int64_t task) {
    float *parts = launch_operand(attention->launch, attention->words->header->parts);
    return parts + task * part_floats(attention);
}

static void save_part(const Attender *attender, float *part) {
    const AttentionBlock *block = &attender->block;
    ptrdiff_t width = attender->attention->words->header->width;
    attender->attention->launch->kernels->copy(&(View){block->sums, block->width, 1},
                                               &(View){part, width, 1},
                                               (Extent){block->rows, (int)width});
    memcpy(part + block->rows * width, block->greatest, sizeof(float) * (size_t)block->rows);
    memcpy(part + block->rows * (width + 1), block->totals, sizeof(float) * (size_t)block->rows);
}

static void join_parts(Attender *attender, int64_t tile) {
    const Attention *attention = attender->attention;
    const AttentionBlock *block = &attender->block;
    locate_tile(attender, tile);
    clear_sums(attender);
    ptrdiff_t width = attention->words->header->width;
    ptrdiff_t rows = block->rows;
    int64_t first = tile * attention->part_count;
    int64_t end = first + attention->part_count;
    for (int64_t task = first; task < end; task++) {
        const float *greatest = part_of(attention, task) + rows * width;
        for (int row = 0; row < rows; row++) {
            block->greatest[row] = fmaxf(block->greatest[row], greatest[row]);
        }
    }
    View sums = {block->sums, block->width, 1};
    for (int64_t task = first; task < end; task++) {
        float *part = part_of(attention, task);
        const float *greatest = part + rows * width;
        float shares[CPU_ATTENTION_FEW_ROWS];
        for (int row = 0; row < rows; row++) {
            shares[row] =
                greatest[row] == -INFINITY ? 0 : expf(greatest[row] - block->greatest[row]);
            block->totals[row] += shares[row] * greatest[rows + row];
        }
        attention->launch->kernels->apply_two(OP_MULTIPLY, OP_ADD,
                                              (View[]){{part, width, 1}, {shares, 1, 0}, sums},
                                              &sums, (Extent){block->rows, (int)width});
    }
    finish_tile(attender);
}

// ---- Tasks ----

static void run_tasks(const void *job, Tasks *tasks) {
    const Attention *attention = job;
    Attender attender = attender_create(attention, tasks->thread);
    int64_t task = 0;
    while (tasks_next(tasks, &task)) {
        int64_t part = task % attention->part_count;
        load_tile(&attender, task / attention->part_count);
        clear_sums(&attender);
        if (part == 0) {
            load_sinks(&attender);
        }
        attend(&attender, keys_of_part(&attender, part));
        if (attention->part_count > 1) {
            save_part(&attender, part_of(attention, task));
        } else {
            finish_tile(&attender);
        }
    }
}

static void choose_tasks(Attention *attention) {
    const HostLaunch *launch = attention->launch;
    const CpuAttentionHeader *header = attention->words->header;
    attention->has_few_rows = attention->queries <= CPU_ATTENTION_FEW_ROWS / header->heads;
    attention->tile_heads = (int)even_part(header->heads, header->scratch_rows, 1);
    int most_queries = (int)header->scratch_rows / attention->tile_heads;
    attention->tile_queries = (int)smaller(attention->queries, most_queries);
    attention->tile_count = divide_up(header->heads, attention->tile_heads) *
                            divide_up(attention->queries, most_queries);
    for (int axis = 0; axis < attention->head_axis; axis++) {
        attention->tile_count *= launch_size(launch, attention->words->batch[axis].extent);
    }
    attention->part_count = 1;
    if (attention->has_few_rows && attention->tile_count > 0) {
        int64_t floats = launch_size(launch, header->parts_bytes) / (int64_t)sizeof(float);
        int64_t room = floats / part_floats(attention) / attention->tile_count;
        int64_t wanted = divide_up(attention->keys, CPU_ATTENTION_PART_KEYS);
        attention->part_count = larger(smaller(wanted, room), 1);
    }
}

void run_attention(const HostLaunch *launch, const CpuAttention *words) {
    const CpuAttentionHeader *header = words->header;
    Attention attention = {.launch = launch,
                           .words = words,
                           .scratch = cpu_attention_scratch(words),
                           .head_axis = (int)header->batch_axes,
                           .queries = launch_size(launch, header->queries.extent),
                           .keys = launch_size(launch, header->keys)};
    if (attention.queries <= 0) {
        return;
    }
    choose_tasks(&attention);
    // Reading a key takes as long as several rows' arithmetic on it.
    const double rows_per_cycle = 16;
    double rows = attention.tile_heads * attention.tile_queries + CPU_ATTENTION_FEW_ROWS;
    double cycles = (double)attention.tile_count * (double)attention.keys *
                    (header->depth + header->width) * rows / rows_per_cycle;
    pool_run(launch->pool, pool_threads_for(launch->pool, cycles),
             attention.tile_count * attention.part_count, run_tasks, &attention);
    if (attention.part_count > 1) {
        Attender attender = attender_create(&attention, 0);
        for (int64_t tile = 0; tile < attention.tile_count; tile++) {
            join_parts(&attender, tile);
        }
    }
}
