// Schedules the threads of one block at a time.
//
// A fiber runs one thread after another until one has to wait, and only then does the next thread
// get a fiber of its own, so a kernel that never synchronises runs as a plain loop.
//
// The order is meant to show a missing barrier. A warp runs all the way to the next barrier before
// another starts, the order of warps turns round at each barrier, and odd blocks start backwards.
// The blocks of a cluster take turns from one of its barriers to the next.
#include "executor/block.h"

#include "base/element.h"
#include "executor/fiber.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STACK_BYTES = 256 * 1024, // room for a sanitizer to write its report
    SHARED_ALIGNMENT = 128,
    MOST_CLUSTER_BLOCKS = 8
};

typedef struct ThreadStack {
    unsigned threads[MOST_BLOCK_THREADS];
    unsigned count;
} ThreadStack;

typedef struct Warp {
    WarpInstruction *instruction;
    void *operands[WARP_SIZE];
    unsigned arrived;
} Warp;

typedef struct Block {
    unsigned index;
    Guarded memory;
    bool has_memory;
    bool awaits_cluster; // its barrier is one for the whole cluster
    unsigned started;
    unsigned finished;
    unsigned fibers_used;
    Fiber suspended[MOST_BLOCK_THREADS];
    ThreadStack ready;
    ThreadStack at_barrier;
    ThreadStack asleep;
    Warp warps[MOST_BLOCK_THREADS / WARP_SIZE];
    char *stacks[MOST_BLOCK_THREADS];
} Block;

static struct {
    const HostKernel *kernel; // NULL between launches
    const unsigned long long *parameters;
    Fiber caller;
    unsigned cluster_size;
} launch;

static Block cluster[MOST_CLUSTER_BLOCKS];
static Block *block = cluster;

Guarded block_memory;

void fault(const char *format, ...) {
    fputs("stand-in GPU: ", stderr);
    if (launch.kernel) {
        fprintf(stderr, "kernel %s, block %u, thread %u: ", launch.kernel->name, machine.block.x,
                machine.thread.x);
    }
    va_list list;
    va_start(list, format);
    vfprintf(stderr, format, list);
    va_end(list);
    fputc('\n', stderr);
    abort();
}

static void *stack_end(unsigned index) {
    char **stacks = block->stacks;
    if (!stacks[index]) {
        stacks[index] = guarded_stack(STACK_BYTES);
    }
    if (!stacks[index]) {
        fault("no memory is left for a thread's stack");
    }
    // Staggered, or every stack's busy end would compete for the same sets of the cache.
    size_t stagger = (size_t)(index % WARP_SIZE) * 1152;
    return stacks[index] + STACK_BYTES - stagger;
}

// As on the GPU, a barrier does not wait for threads that have returned.
static void open_barrier_if_full(void) {
    if (!block->awaits_cluster &&
        block->at_barrier.count + block->finished == machine.block_size.x) {
        for (unsigned i = 0; i < block->at_barrier.count; i++) {
            block->ready.threads[block->ready.count++] = block->at_barrier.threads[i];
        }
        block->at_barrier.count = 0;
    }
}

static _Noreturn void report_deadlock(void) {
    if (block->asleep.count > 0) {
        fault("%u threads wait for a phase that nobody can end", block->asleep.count);
    }
    unsigned warp = 0;
    while (block->warps[warp].arrived == 0) {
        warp++;
    }
    fault("only %u lanes of warp %u reached an instruction that needs all 32",
          block->warps[warp].arrived, warp);
}

static void run_threads(void);

// Suspends the running fiber in `*saved`, and runs whatever is next.
static void switch_away(Fiber *saved) {
    if (block->ready.count > 0) {
        unsigned next = block->ready.threads[--block->ready.count];
        machine.thread.x = next;
        if (saved != &block->suspended[next]) {
            fiber_switch(saved, block->suspended[next]);
        }
    } else if (block->started < machine.block_size.x) {
        fiber_switch(saved, fiber_create(stack_end(block->fibers_used++), run_threads));
    } else if (block->finished + block->at_barrier.count == machine.block_size.x) {
        fiber_switch(saved, launch.caller);
    } else {
        report_deadlock();
    }
}

// The body of every fiber.
static void run_threads(void) {
    unsigned count = machine.block_size.x;
    bool is_backwards = machine.block.x % 2 == 1;
    while (block->started < count) {
        machine.thread.x = is_backwards ? count - 1 - block->started : block->started;
        block->started++;
        launch.kernel->run_thread(&machine, launch.parameters);
        forget_copies(machine.thread.x);
        block->finished++;
        open_barrier_if_full();
    }
    Fiber never_resumed;
    switch_away(&never_resumed);
}

static void block_barrier(void) {
    unsigned thread = machine.thread.x;
    block->at_barrier.threads[block->at_barrier.count++] = thread;
    open_barrier_if_full();
    switch_away(&block->suspended[thread]);
}

static void sleep_until_woken(void) {
    unsigned thread = machine.thread.x;
    block->asleep.threads[block->asleep.count++] = thread;
    switch_away(&block->suspended[thread]);
}

static void wake_all(void) {
    while (block->asleep.count > 0) {
        block->ready.threads[block->ready.count++] = block->asleep.threads[--block->asleep.count];
    }
}

static void cluster_barrier(int blocks) {
    if (blocks < 1 || blocks > MOST_CLUSTER_BLOCKS || machine.grid_size.x % (unsigned)blocks != 0) {
        fault("a grid of %u blocks cannot be cut into clusters of %d", machine.grid_size.x, blocks);
    }
    launch.cluster_size = (unsigned)blocks;
    block->awaits_cluster = true;
    block_barrier();
}

static const char *shared_memory_of(int rank) {
    if (rank < 0 || (unsigned)rank >= launch.cluster_size) {
        fault("no barrier has shown that the cluster's block %d is running", rank);
    }
    return cluster[rank].memory.bytes;
}

void join_warp(WarpInstruction *instruction, void *operands) {
    unsigned thread = machine.thread.x;
    Warp *warp = &block->warps[thread / WARP_SIZE];
    if (warp->arrived > 0 && warp->instruction != instruction) {
        fault("the lanes of a warp are at different instructions, each of which needs all 32");
    }
    warp->instruction = instruction;
    warp->operands[thread % WARP_SIZE] = operands;
    if (++warp->arrived < WARP_SIZE) {
        switch_away(&block->suspended[thread]);
        return;
    }
    warp->arrived = 0;
    instruction(warp->operands);
    for (unsigned other = 1; other < WARP_SIZE; other++) {
        block->ready.threads[block->ready.count++] = thread ^ other;
    }
}

Machine machine = {
    .block_size = {1, 1, 1},
    .grid_size = {1, 1, 1},
    .fault = fault,
    .half_to_float = half_to_float,
    .float_to_half = float_to_float16,
    .block_barrier = block_barrier,
    .exchange_in_warp = exchange_in_warp,
    .shared_address = shared_address,
    .copy_async = copy_async,
    .commit_copies = commit_copies,
    .wait_for_copies = wait_for_copies,
    .load_matrices = load_matrices,
    .load_matrices_transposed = load_matrices_transposed,
    .copy_async_short = copy_async_short,
    .multiply_byte_matrices = multiply_byte_matrices,
    .multiply_quads = multiply_quads,
    .multiply_bfloat_matrices = multiply_bfloat_matrices,
    .multiply_matrices = multiply_matrices,
    .cluster_barrier = cluster_barrier,
    .shared_memory_of = shared_memory_of,
    .multiply_panels = multiply_panels,
    .commit_products = commit_products,
    .wait_for_products = wait_for_products,
    .sleep = sleep_until_woken,
    .wake_all = wake_all,
    .copy_box = copy_box,
};

// Runs a block until it ends or waits for its cluster. An ended block's memory is spoilt.
static void resume_block(unsigned rank) {
    block = &cluster[rank];
    block_memory = block->memory;
    machine.shared_memory = block_memory.bytes;
    machine.block.x = block->index;
    block->awaits_cluster = false;
    open_barrier_if_full();
    switch_away(&launch.caller);
    if (!block->awaits_cluster) {
        memset(block_memory.bytes, POISON_BYTE, block_memory.size);
    }
}

static void start_block(unsigned index, unsigned rank, unsigned shared_bytes) {
    Block *next = &cluster[rank];
    if (!next->has_memory && !guarded_create(&next->memory, shared_bytes, SHARED_ALIGNMENT)) {
        fault("no memory is left for a block's shared memory");
    }
    next->has_memory = true;
    next->index = index;
    next->started = 0;
    next->finished = 0;
    next->fibers_used = 0;
    resume_block(rank);
}

// Returns how many blocks it had.
static unsigned run_cluster(unsigned first, unsigned shared_bytes) {
    launch.cluster_size = 1;
    for (unsigned rank = 0; rank < launch.cluster_size; rank++) {
        start_block(first + rank, rank, shared_bytes);
    }
    while (block->awaits_cluster) {
        for (unsigned rank = 0; rank < launch.cluster_size; rank++) {
            resume_block(rank);
        }
    }
    return launch.cluster_size;
}

void run_kernel(const HostKernel *kernel, LaunchShape shape, const unsigned long long *parameters,
                long long stack_limit) {
    machine.stack_limit = stack_limit;
    machine.block_size.x = shape.threads;
    machine.grid_size.x = shape.blocks;
    launch.kernel = kernel;
    launch.parameters = parameters;
    for (unsigned index = 0; index < shape.blocks;) {
        index += run_cluster(index, shape.shared_bytes);
    }
    launch.kernel = NULL;
    for (unsigned rank = 0; rank < MOST_CLUSTER_BLOCKS && cluster[rank].has_memory; rank++) {
        cluster[rank].has_memory = false;
        if (!guarded_destroy(&cluster[rank].memory)) {
            fault("kernel %s wrote outside its %u bytes of shared memory", kernel->name,
                  shape.shared_bytes);
        }
    }
}
