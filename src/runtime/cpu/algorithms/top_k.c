// Selection and sorting. A row is read once into a buffer of about 2k items, which takes only those
// that could still be among the first k, and is sorted and cut to k whenever it fills.
#include "runtime/cpu/algorithms/sort.h"
#include "runtime/cpu/simd/inline.h"

#include <assert.h>

enum {
    TASK_ELEMENTS = 16384,
    BLOCK = 2048,
    COLUMNS = 64 // the fewest that a long row is folded into
};

static_assert(FILTER_CHUNK + COLUMNS <= CPU_TOP_K_SLACK, "the buffer has room for either");

typedef struct Selection {
    const AlgorithmRun *run;
    thimble_type type;
    int64_t length;
    int64_t width;
    int64_t k;
    bool largest;
    bool nan_first;
    int64_t room;
    SortItem *items;
    SortItem *spare;
} Selection;

INLINE uint64_t key_at(const Selection *s, const void *x, int64_t at, thimble_type type) {
    uint64_t flip = -(uint64_t)s->largest;
    if (type == THIMBLE_FLOAT32) {
        float element = ((const float *)x)[at];
        return (uint32_t)(isnan(element) ? (uint64_t)s->nan_first - 1 : float_key(element) ^ flip);
    }
    if (type == THIMBLE_FLOAT64) {
        double element = ((const double *)x)[at];
        return isnan(element) ? (uint64_t)s->nan_first - 1 : double_key(element) ^ flip;
    }
    return ((const uint64_t *)x)[at] ^ 1ULL << 63 ^ flip;
}

// Finds the block that has the extreme, and then looks in that alone. Returns false if it meets
// NaN.
static bool select_one(const Selection *s, const float *x) {
    float sign = s->largest ? 1 : -1;
    float best = -INFINITY;
    int64_t at = 0;
    for (int64_t first = 0; first < s->length; first += BLOCK) {
        float extreme = 0;
        s->run->kernels->fold_each_row(
            s->largest ? OP_REDUCE_MAX : OP_REDUCE_MIN, &(View){(void *)(x + first), 0, 1},
            (Extent){1, (int)smaller(BLOCK, s->length - first)}, &(Partials){&extreme});
        if (isnan(extreme)) {
            return false;
        }
        at = sign * extreme > best ? first : at;
        best = sign * extreme > best ? sign * extreme : best;
    }
    s->items[0].position =
        at + first_not_below(x + at, (int)smaller(BLOCK, s->length - at), sign, best);
    return true;
}

// Folded into columns, the row has k elements that are as good as the kth best of the columns'
// extremes, and seldom many more. Returns that, or NaN for a row too short to gain.
static float first_bound(const Selection *s, const float *x) {
    int64_t columns = larger(round_up(2 * s->k, 16), s->length >= 32LL * COLUMNS ? COLUMNS : 16);
    if (s->length < 2 * columns) {
        return NAN;
    }
    float *extremes = (float *)s->spare;
    s->run->kernels->fold_each_column(
        s->largest ? OP_REDUCE_MAX : OP_REDUCE_MIN, &(View){(void *)x, columns, 1},
        (Extent){(int)(s->length / columns), (int)columns}, &(Partials){extremes});
    for (int64_t i = 0; i < columns; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &extremes[i], sizeof bits); // carried along, since sorting takes the spare
        s->items[i] = (SortItem){key_at(s, extremes, i, THIMBLE_FLOAT32), bits};
    }
    sort_items(s->items, s->spare, columns, s->k);
    uint32_t bits = (uint32_t)s->items[s->k - 1].position;
    float bound = 0;
    memcpy(&bound, &bits, sizeof bound);
    return bound;
}

INLINE void select_row(const Selection *s, const void *x, thimble_type type) {
    const float *floats = x;
    float sign = s->largest ? 1 : -1;
    float bound = type == THIMBLE_FLOAT32 ? sign * first_bound(s, x) : NAN;
    uint64_t worst = UINT64_MAX;
    SortItem *items = s->items;
    int64_t count = 0;
    for (int64_t first = 0; first < s->length; first += FILTER_CHUNK) {
        int chunk = (int)smaller(FILTER_CHUNK, s->length - first);
        if (count + chunk > s->room) {
            sort_items(items, s->spare, count, s->k);
            count = s->k;
            worst = items[count - 1].key;
            if (type == THIMBLE_FLOAT32) { // a tie that comes later loses
                bound = nextafterf(sign * floats[items[count - 1].position], INFINITY);
            }
        }
        int passed[FILTER_CHUNK];
        bool filters = !isnan(bound);
        chunk = filters ? filter_floats(floats + first, chunk, sign, bound, passed) : chunk;
        for (int i = 0; i < chunk; i++) {
            int64_t at = first + (filters ? passed[i] : i);
            uint64_t key = key_at(s, x, at, type);
            items[count] = (SortItem){key, at};
            count += key <= worst;
        }
    }
    sort_items(items, s->spare, count, s->k);
}

// Sorting by each column in turn, from the last, leaves the items in lexicographic order.
static void sort_wide_items(const Selection *s, const void *x) {
    for (int64_t i = 0; i < s->length; i++) {
        s->items[i].position = i;
    }
    for (int64_t column = s->width - 1; column >= 0; column--) {
        for (int64_t i = 0; i < s->length; i++) {
            int64_t at = s->items[i].position * s->width + column;
            s->items[i].key = key_at(s, x, at, s->type);
        }
        sort_items(s->items, s->spare, s->length, s->length);
    }
}

INLINE void compute_row(const Selection *s, int64_t row, thimble_type type) {
    const AlgorithmRun *run = s->run;
    size_t size = type == THIMBLE_FLOAT32 ? sizeof(float) : sizeof(int64_t);
    const char *x = (const char *)run->inputs[0].data + (size_t)(row * s->length * s->width) * size;
    if (s->width != 1) {
        sort_wide_items(s, x);
    } else if (type != THIMBLE_FLOAT32 || s->k > 1 || !select_one(s, (const float *)x)) {
        select_row(s, x, type);
    }
    char *values = (char *)run->outputs[0].data + (size_t)(row * s->k) * size;
    int64_t *positions = (int64_t *)run->outputs[1].data + row * s->k;
    for (int64_t i = 0; i < s->k; i++) {
        positions[i] = s->items[i].position;
        if (s->width > 0) {
            memcpy(values + (size_t)i * size, x + (size_t)(positions[i] * s->width) * size, size);
        }
    }
    for (int32_t i = 0; run->arguments[TOP_K_GIVES_PLACES].integer && i < s->k; i++) {
        ((int32_t *)run->outputs[2].data)[row * s->length + positions[i]] = i;
    }
}

static void top_k_tasks(const void *job, Tasks *tasks) {
    Selection s = *(const Selection *)job;
    s.items = scratch_for_sorting(s.run, tasks->thread);
    s.spare = s.items + s.room;
    int64_t step = divide_up(TASK_ELEMENTS, s.length);
    int64_t task = 0;
    while (tasks_next(tasks, &task)) {
        int64_t end = smaller((task + 1) * step, s.run->arguments[TOP_K_ROWS].integer);
        for (int64_t row = task * step; row < end; row++) {
            if (s.type == THIMBLE_FLOAT32) {
                compute_row(&s, row, THIMBLE_FLOAT32);
            } else {
                compute_row(&s, row, s.type == THIMBLE_FLOAT64 ? THIMBLE_FLOAT64 : THIMBLE_INT64);
            }
        }
    }
}

void run_top_k(const AlgorithmRun *run) {
    int64_t rows = run->arguments[TOP_K_ROWS].integer;
    int64_t length = run->arguments[TOP_K_LENGTH].integer;
    int64_t k = smaller(run->arguments[TOP_K_WANTED].integer, length);
    if (rows <= 0 || k <= 0) {
        return;
    }
    const Selection job = {run,
                           run->inputs[0].type,
                           length,
                           run->arguments[TOP_K_WIDTH].integer,
                           k,
                           run->arguments[TOP_K_LARGEST].integer != 0,
                           run->arguments[TOP_K_NAN_FIRST].integer != 0,
                           smaller(length, 2 * k + CPU_TOP_K_SLACK)};
    int64_t tasks = divide_up(rows, divide_up(TASK_ELEMENTS, length));
    int threads = pool_threads_for(run->pool, (double)rows * (double)(length + 100 * k));
    pool_run(run->pool, (int)smaller(threads, tasks), tasks, top_k_tasks, &job);
}
