// Attention, with no matrix of scores in memory. A task is a tile of rows that share their keys,
// and meets those a block at a time. Where tiles are few, each part of the keys is a task.
#ifndef THIMBLE_RUNTIME_CPU_ATTENTION_ATTENTION_H
#define THIMBLE_RUNTIME_CPU_ATTENTION_ATTENTION_H

#include "runtime/cpu/attention/block.h"
#include "runtime/cpu/machine/machine.h"

typedef struct Attention {
    const HostLaunch *launch;
    const CpuAttention *words;
    CpuAttentionScratch scratch;
    int head_axis; // of the formulas; the batch axes come before it
    int64_t queries;
    int64_t keys;
    bool has_few_rows;
    int tile_heads;
    int tile_queries;
    int64_t tile_count;
    int64_t part_count; // of each tile's keys. It does not depend on the number of threads
} Attention;

// One thread's state. The rows of its tile go query by query within each head.
typedef struct Attender {
    const Attention *attention;
    char *scratch;
    Machine *machines[CPU_ATTENTION_ROLE_COUNT]; // NULL until they are needed
    int64_t tile;                                // or -1
    int64_t corner[CPU_MAX_AXES];                // up to the head
    int64_t first_query;
    int heads;
    int queries;
    int64_t *firsts; // of each row's keys
    int64_t *ends;
    float *operand;
    AttentionBlock block;
} Attender;

// ---- formulas.c ----

Attender attender_create(const Attention *attention, int thread);
// These two make a tile the current one; the second also reads its queries and ranges of keys.
void locate_tile(Attender *attender, int64_t tile);
void load_tile(Attender *attender, int64_t tile);
void load_sinks(Attender *attender);
// A block's keys or values where they lie; with no data, unless the kernels read them there.
KeyLines lines_in_place(Attender *attender, CpuAttentionRole role, int64_t first_key);
// The same, or else a copy in `operand`.
KeyLines locate_lines(Attender *attender, CpuAttentionRole role, int64_t first_key);
// The block of them from `first_key` on, or none if they are not plain lines.
UpcomingLines upcoming_lines(Attender *attender, CpuAttentionRole role, int64_t first_key,
                             int64_t end_key);
void apply_score(Attender *attender, int64_t first_key);
// Takes a line for each row.
void store_result(Attender *attender, View lines);

#endif
