// Schedules the threads of one block at a time.
//
// A fiber runs one thread after another until one has to wait, and only then does the next thread
// get a fiber of its own, so a kernel that never synchronises runs as a plain loop.
//
// The order is meant to show a missing barrier. A warp runs all the way to the next barrier before
// another starts, the order of warps turns round at each barrier, and odd blocks start backwards.
#include "executor/block.h"

#include "base/element.h"
#include "executor/fiber.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STACK_BYTES = 256 * 1024, // room for a sanitizer to write its report
    SHARED_ALIGNMENT = 128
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

static struct {
    const HostKernel *kernel; // NULL between launches
    const unsigned long long *parameters;
    unsigned started;
    unsigned finished;
    unsigned fibers_used;
    Fiber caller;
    Fiber suspended[MOST_BLOCK_THREADS];
    ThreadStack ready;
    ThreadStack at_barrier;
    Warp warps[MOST_BLOCK_THREADS / WARP_SIZE];
} block;

Guarded block_memory;

void fault(const char *format, ...) {
    fputs("stand-in GPU: ", stderr);
    if (block.kernel) {
        fprintf(stderr, "kernel %s, block %u, thread %u: ", block.kernel->name, machine.block.x,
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
    static char *stacks[MOST_BLOCK_THREADS];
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
    if (block.at_barrier.count + block.finished == machine.block_size.x) {
        for (unsigned i = 0; i < block.at_barrier.count; i++) {
            block.ready.threads[block.ready.count++] = block.at_barrier.threads[i];
        }
        block.at_barrier.count = 0;
    }
}

static _Noreturn void report_deadlock(void) {
    unsigned warp = 0;
    while (block.warps[warp].arrived == 0) {
        warp++;
    }
    fault("only %u lanes of warp %u reached an instruction that needs all 32",
          block.warps[warp].arrived, warp);
}

static void run_threads(void);

// Suspends the running fiber in `*saved`, and runs whatever is next.
static void switch_away(Fiber *saved) {
    if (block.ready.count > 0) {
        unsigned next = block.ready.threads[--block.ready.count];
        machine.thread.x = next;
        if (saved != &block.suspended[next]) {
            fiber_switch(saved, block.suspended[next]);
        }
    } else if (block.started < machine.block_size.x) {
        fiber_switch(saved, fiber_create(stack_end(block.fibers_used++), run_threads));
    } else if (block.finished == machine.block_size.x) {
        fiber_switch(saved, block.caller);
    } else {
        report_deadlock();
    }
}

// The body of every fiber.
static void run_threads(void) {
    unsigned count = machine.block_size.x;
    bool is_backwards = machine.block.x % 2 == 1;
    while (block.started < count) {
        machine.thread.x = is_backwards ? count - 1 - block.started : block.started;
        block.started++;
        block.kernel->run_thread(&machine, block.parameters);
        forget_copies(machine.thread.x);
        block.finished++;
        open_barrier_if_full();
    }
    Fiber never_resumed;
    switch_away(&never_resumed);
}

static void block_barrier(void) {
    unsigned thread = machine.thread.x;
    block.at_barrier.threads[block.at_barrier.count++] = thread;
    open_barrier_if_full();
    switch_away(&block.suspended[thread]);
}

void join_warp(WarpInstruction *instruction, void *operands) {
    unsigned thread = machine.thread.x;
    Warp *warp = &block.warps[thread / WARP_SIZE];
    if (warp->arrived > 0 && warp->instruction != instruction) {
        fault("the lanes of a warp are at different instructions, each of which needs all 32");
    }
    warp->instruction = instruction;
    warp->operands[thread % WARP_SIZE] = operands;
    if (++warp->arrived < WARP_SIZE) {
        switch_away(&block.suspended[thread]);
        return;
    }
    warp->arrived = 0;
    instruction(warp->operands);
    for (unsigned other = 1; other < WARP_SIZE; other++) {
        block.ready.threads[block.ready.count++] = thread ^ other;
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
    .multiply_matrices = multiply_matrices,
};

void run_kernel(const HostKernel *kernel, LaunchShape shape, const unsigned long long *parameters) {
    if (!guarded_create(&block_memory, shape.shared_bytes, SHARED_ALIGNMENT)) {
        fault("no memory is left for a block's shared memory");
    }
    machine.shared_memory = block_memory.bytes;
    machine.block_size.x = shape.threads;
    machine.grid_size.x = shape.blocks;
    block.kernel = kernel;
    block.parameters = parameters;
    for (unsigned index = 0; index < shape.blocks; index++) {
        machine.block.x = index;
        block.started = 0;
        block.finished = 0;
        block.fibers_used = 0;
        memset(block_memory.bytes, POISON_BYTE, block_memory.size);
        switch_away(&block.caller);
    }
    block.kernel = NULL;
    if (!guarded_destroy(&block_memory)) {
        fault("kernel %s wrote outside its %u bytes of shared memory", kernel->name,
              shape.shared_bytes);
    }
}
