// The words of a CPU launch of attention: softmax(score(queries * keys * scale)) * values.
#ifndef THIMBLE_FORMAT_CPU_ATTENTION_H
#define THIMBLE_FORMAT_CPU_ATTENTION_H

#include "format/attention.h"
#include "format/cpu_launch.h"

// Each formula's axes are the batch axes, the heads that share their keys, and two more.
typedef enum CpuAttentionRole {
    CPU_ATTENTION_QUERIES, // query, depth
    CPU_ATTENTION_KEYS,    // key, depth
    CPU_ATTENTION_VALUES,  // key, width
    CPU_ATTENTION_RESULT,  // query, width: an epilogue, which stores
    // The rest may be left out.
    CPU_ATTENTION_SCORE,        // query, key: of the scaled product, which is OP_ACCUMULATOR
    CPU_ATTENTION_TURNED_SCORE, // key, query: the same
    CPU_ATTENTION_KEY_RANGE,    // 2, query: integers; the first key with any weight, and the end
    CPU_ATTENTION_SINK,         // 1, query: one more score, which has no value
    CPU_ATTENTION_ROLE_COUNT
} CpuAttentionRole;

enum {
    // A row is one query of one head.
    CPU_ATTENTION_FEW_ROWS = 8,
    CPU_ATTENTION_MOST_ROWS = 64,
    CPU_ATTENTION_BLOCK_KEYS = 96,
    CPU_ATTENTION_PART_KEYS = 256
};

// Followed by a CpuRange for each batch axis, and the formulas that it has.
typedef struct CpuAttentionHeader {
    uint32_t batch_axes;
    uint32_t heads;
    uint32_t depth;
    uint32_t width;
    CpuRange queries;
    SizeId keys;
    SizeId scale; // a float
    uint32_t zeroed_rows;
    uint32_t roles;        // a bit for each formula
    uint32_t scratch_rows; // that each thread has room for; a multiple of CPU_PANEL
    // Room in which threads may leave width + 2 floats for a row and a part of its keys.
    uint32_t parts; // an operand
    SizeId parts_bytes;
} CpuAttentionHeader;

typedef struct CpuAttention {
    const CpuAttentionHeader *header;
    const CpuRange *batch;
    CpuFormula formulas[CPU_ATTENTION_ROLE_COUNT]; // with no instructions where left out
} CpuAttention;

void cpu_read_attention(CpuWords *words, CpuAttention *attention);

// The access of a formula that only reads, or an epilogue that only stores, at linear offsets.
// Otherwise NULL.
const CpuAccess *cpu_plain_access(const CpuFormula *formula);

// Where the parts of a thread's scratch begin, in bytes. Each is a multiple of 64.
typedef struct CpuAttentionScratch {
    size_t queries;
    size_t sums;
    size_t scores;
    size_t operand; // a block of keys or of values
    size_t rows;    // for each, a range of keys and two floats
    size_t machines[CPU_ATTENTION_ROLE_COUNT];
    size_t machine_bytes[CPU_ATTENTION_ROLE_COUNT]; // 0 for plain float32
    size_t total;
    // In floats. Odd numbers of cache lines spread the lines of a panel over the cache's sets.
    int row_pitch;
    int operand_pitch;
} CpuAttentionScratch;

CpuAttentionScratch cpu_attention_scratch(const CpuAttention *attention);

#endif
