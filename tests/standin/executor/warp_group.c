// wgmma at its least forgiving: a product reads shared memory only when its thread waits for it.
// Each thread computes its own sums, which lie as warp.c describes, 16 rows for each of four warps.
#include "executor/block.h"

#include <string.h>

enum {
    MOST_UNFINISHED = 32,
    DEPTH = 16,
    CHUNK_HALVES = 8,
    CHUNK_BYTES = 16,
    LINE_BYTES = 128
};

typedef struct GroupProduct {
    float *sums;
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

// The hardware swizzles the address itself: bits 7 to 9 flip bits 4 to 6.
static void read_line(unsigned panel, unsigned line, float *values) {
    for (unsigned chunk = 0; chunk < DEPTH / CHUNK_HALVES; chunk++) {
        unsigned address = panel + line * LINE_BYTES + chunk * CHUNK_BYTES;
        uint16_t halves[CHUNK_HALVES];
        memcpy(halves, shared_vector(address ^ (address >> 3 & 0x70), "wgmma"), sizeof halves);
        for (unsigned i = 0; i < CHUNK_HALVES; i++) {
            values[chunk * CHUNK_HALVES + i] = half_to_float(halves[i]);
        }
    }
}

static void run_product(const GroupProduct *product) {
    unsigned lane = machine.thread.x % WARP_SIZE;
    unsigned row = machine.thread.x / WARP_SIZE % 4 * 16 + lane / 4;
    float rows[2][DEPTH];
    read_line(product->left, row, rows[0]);
    read_line(product->left, row + 8, rows[1]);
    for (unsigned i = 0; i < (unsigned)product->width / 4; i++) {
        float column[DEPTH];
        read_line(product->right, i / 2 * 8 + lane % 4 * 2 + i % 2, column);
        for (unsigned half = 0; half < 2; half++) {
            float sum = 0;
            for (unsigned depth = 0; depth < DEPTH; depth++) {
                sum += rows[half][depth] * column[depth];
            }
            product->sums[i / 2 * 4 + half * 2 + i % 2] += sum;
        }
    }
}

void multiply_panels(float *sums, int width, unsigned left, unsigned right) {
    ProductQueue *queue = &queues[machine.thread.x];
    if (queue->count == MOST_UNFINISHED) {
        fault("more than %d wgmma instructions are unfinished", MOST_UNFINISHED);
    }
    queue->products[queue->count++] = (GroupProduct){sums, width, left, right, queue->open_group};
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
