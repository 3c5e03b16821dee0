// wgmma at its least forgiving: a product reads shared memory only when its thread waits for it.
// Each thread computes its own sums, which lie as warp.c describes, 16 rows for each of four warps.
#include "base/element.h"
#include "executor/block.h"

#include <string.h>

enum {
    MOST_UNFINISHED = 32,
    DEEPEST = 32,
    CHUNK_BYTES = 16,
    LINE_BYTES = 128
};

typedef struct GroupProduct {
    void *sums;
    PanelKind kind;
    int width;
    unsigned left;
    unsigned right;
    long long group;
} GroupProduct;

// One thread's unfinished products, oldest first.
typedef struct ProductQueue {
    GroupProduct products[MOST_UNFINISHED];
    int count;
    long long open_group;
} ProductQueue;

static ProductQueue queues[MOST_BLOCK_THREADS];

static bool has_floats(PanelKind kind) {
    return kind == PANEL_HALVES || kind == PANEL_BFLOATS;
}

// The hardware swizzles the address itself: bits 7 to 9 flip bits 4 to 6. Bytes are twice as many,
// and floats hold the sum of their 32 products exactly.
static void read_line(unsigned panel, unsigned line, PanelKind kind, float *values) {
    for (unsigned chunk = 0; chunk < 2; chunk++) {
        unsigned address = panel + line * LINE_BYTES + chunk * CHUNK_BYTES;
        const char *bytes = shared_vector(address ^ (address >> 3 & 0x70), "wgmma");
        for (size_t i = 0; has_floats(kind) && i < CHUNK_BYTES / 2; i++) {
            uint16_t half;
            memcpy(&half, bytes + 2 * i, sizeof half);
            *values++ = kind == PANEL_HALVES ? half_to_float(half) : bfloat16_to_float(half);
        }
        for (size_t i = 0; !has_floats(kind) && i < CHUNK_BYTES; i++) {
            *values++ =
                kind == PANEL_SIGNED_BYTES ? (float)(int8_t)bytes[i] : (float)(uint8_t)bytes[i];
        }
    }
}

static void run_product(const GroupProduct *product) {
    bool is_of_halves = has_floats(product->kind);
    unsigned lane = machine.thread.x % WARP_SIZE;
    unsigned row = machine.thread.x / WARP_SIZE % 4 * 16 + lane / 4;
    float rows[2][DEEPEST];
    read_line(product->left, row, product->kind, rows[0]);
    read_line(product->left, row + 8, product->kind, rows[1]);
    for (unsigned i = 0; i < (unsigned)product->width / 4; i++) {
        float column[DEEPEST];
        read_line(product->right, i / 2 * 8 + lane % 4 * 2 + i % 2,
                  is_of_halves ? product->kind : PANEL_SIGNED_BYTES, column);
        for (unsigned half = 0; half < 2; half++) {
            float sum = 0;
            for (unsigned depth = 0; depth < (is_of_halves ? DEEPEST / 2 : DEEPEST); depth++) {
                sum += rows[half][depth] * column[depth];
            }
            unsigned place = i / 2 * 4 + half * 2 + i % 2;
            if (is_of_halves) {
                ((float *)product->sums)[place] += sum;
            } else {
                ((int *)product->sums)[place] += (int)sum;
            }
        }
    }
}

void multiply_panels(void *sums, PanelKind kind, int width, unsigned left, unsigned right) {
    ProductQueue *queue = &queues[machine.thread.x];
    if (queue->count == MOST_UNFINISHED) {
        fault("more than %d wgmma instructions are unfinished", MOST_UNFINISHED);
    }
    queue->products[queue->count++] =
        (GroupProduct){sums, kind, width, left, right, queue->open_group};
}

void commit_products(void) {
    queues[machine.thread.x].open_group++;
}

void wait_for_products(int pending) {
    ProductQueue *queue = &queues[machine.thread.x];
    int done = 0;
    while (done < queue->count && queue->products[done].group < queue->open_group - pending) {
        run_product(&queue->products[done++]);
    }
    queue->count -= done;
    memmove(queue->products, queue->products + done, (size_t)queue->count * sizeof(GroupProduct));
}
