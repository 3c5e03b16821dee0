// Convolutions that take each band of rows through all of them, on one thread.
//
// The tensors between them then stay in that thread's cache, and the threads meet once. A band
// keeps the rows that it shares with the thread's last one; other shared rows are computed again.
// No sum's order depends on the window, so no result depends on the bands.
#include "runtime/cpu/product/product.h"

#include <string.h>

enum {
    BATCH_AXIS,
    ROW_AXIS
};

enum {
    MULTIPLIES_PER_CYCLE = 8
};

typedef struct RowRange {
    int64_t first;
    int64_t end;
} RowRange;

typedef struct ChainJob {
    const HostLaunch *launch;
    const CpuChain *words;
    int count;
    int64_t rows;  // of the result
    int64_t bands; // in each image
} ChainJob;

// What one thread has.
typedef struct ChainWorker {
    const ChainJob *job;
    int thread;
    HostLaunch launch;
    Product products[CPU_LONGEST_CHAIN];
    int64_t heights[CPU_LONGEST_CHAIN]; // 0 for an empty tensor
    void *origins[CPU_LONGEST_CHAIN];   // where each inner tensor would begin, were it whole
    RowRange held[CPU_LONGEST_CHAIN];
    int64_t image; // that those rows are of
} ChainWorker;

static RowRange rows_read(const ChainWorker *worker, int link, RowRange rows) {
    const Position *axis = &worker->products[link].positions[ROW_AXIS];
    int64_t top = rows.first * axis->stride - axis->padding;
    int64_t bottom = top + input_span(axis, rows.end - rows.first, axis->taps);
    RowRange read = {larger(top, 0), smaller(bottom, worker->heights[link - 1])};
    return rows.first < rows.end && read.first < read.end ? read : (RowRange){0};
}

// Makes an inner tensor's memory that of these rows, and returns those that it still lacks.
static RowRange move_band(ChainWorker *worker, int link, RowRange rows) {
    const HostLaunch *shared = worker->job->launch;
    const CpuFormula *epilogue = &worker->job->words->products[link].epilogue;
    const CpuAccess *access = &epilogue->accesses[epilogue->outputs[0].access];
    int64_t bytes = launch_size(shared, worker->job->words->header->band_bytes[link]);
    float *band = element_at(launch_operand(shared, (uint32_t)link), worker->thread, (size_t)bytes);
    int64_t row_floats = launch_size(shared, access->strides[ROW_AXIS]);
    INVARIANT((rows.end - rows.first) * row_floats * (int64_t)sizeof(float) <= bytes);
    const int64_t corner[] = {worker->image, rows.first};
    worker->origins[link] = float_at(band, -access_offset(shared, access, corner, 2));

    RowRange held = worker->held[link];
    worker->held[link] = rows;
    if (rows.first < held.first || rows.first >= held.end) {
        return rows;
    }
    int64_t kept = smaller(held.end, rows.end) - rows.first;
    memmove(band, band + (rows.first - held.first) * row_floats,
            sizeof(float) * (size_t)(kept * row_floats));
    return (RowRange){rows.first + kept, rows.end};
}

static void compute_rows(ChainWorker *worker, int link, RowRange rows) {
    if (rows.first == rows.end) {
        return;
    }
    if (link > 0) {
        RowRange read = rows_read(worker, link, rows);
        compute_rows(worker, link - 1, move_band(worker, link - 1, read));
    }
    Product *product = &worker->products[link];
    product->positions[BATCH_AXIS].begin = worker->image;
    product->positions[BATCH_AXIS].extent = 1;
    product->positions[ROW_AXIS].begin = rows.first;
    product->positions[ROW_AXIS].extent = rows.end - rows.first;
    if (!try_stencil(product)) {
        run_direct(product);
    }
    product->has_warm_weights = true;
}

static void run_bands(const void *argument, Tasks *tasks) {
    const ChainJob *job = argument;
    ChainWorker worker = {job, tasks->thread, *job->launch};
    worker.launch.pool = NULL;
    worker.launch.scratch = launch_scratch(job->launch, tasks->thread);
    worker.launch.own_operands = worker.origins;
    worker.launch.own_operand_count = (uint32_t)job->count - 1;
    for (int link = 0; link < job->count; link++) {
        Product *product = &worker.products[link];
        if (start_product(product, &worker.launch, &job->words->products[link])) {
            worker.heights[link] = product->positions[ROW_AXIS].extent;
        }
    }
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        if (task / job->bands != worker.image) {
            worker.image = task / job->bands;
            memset(worker.held, 0, sizeof worker.held);
        }
        int64_t band = task % job->bands;
        RowRange rows = {band * job->rows / job->bands, (band + 1) * job->rows / job->bands};
        compute_rows(&worker, job->count - 1, rows);
    }
}

void run_chain(const HostLaunch *launch, const CpuChain *words) {
    ChainJob job = {launch, words, (int)words->header->product_count};
    Product product;
    double multiplies = 0;
    bool has_outputs = false;
    for (int link = 0; link < job.count; link++) {
        has_outputs = start_product(&product, launch, &words->products[link]);
        multiplies += count_multiplies(&product);
    }
    if (!has_outputs) {
        return;
    }
    int threads = pool_threads_for(launch->pool, multiplies / MULTIPLIES_PER_CYCLE);
    int64_t images = product.positions[BATCH_AXIS].extent;
    job.rows = product.positions[ROW_AXIS].extent;
    job.bands = divide_up(job.rows, words->header->band_rows);
    while (images * job.bands % threads != 0 && job.bands < job.rows) {
        job.bands++;
    }
    pool_run(launch->pool, threads, images * job.bands, run_bands, &job);
}
