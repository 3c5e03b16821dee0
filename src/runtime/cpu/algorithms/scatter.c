// Scatters. A task owns some places, and takes the updates for those in order, so the number of
// threads cannot show.
#include "base/element.h"
#include "runtime/cpu/algorithms/algorithms.h"
#include "runtime/cpu/simd/inline.h"

#include <string.h>

enum {
    TASK_ELEMENTS = 16384,
    SHORTEST_VECTOR_ROW = 8
};

// One position of the outer axis, and the places that a task owns in it.
typedef struct Plane {
    void *result;
    const int64_t *indices;
    const void *updates;
    int64_t places;
    int64_t count;
    int64_t inner;
    bool moves_rows;
    int64_t first;
    int64_t owned;
} Plane;

// Counted from the first that the task owns; any other is at least `owned`.
INLINE uint64_t own_place(const Plane *plane, int64_t index) {
    return (uint64_t)(index < 0 ? index + plane->places : index) - (uint64_t)plane->first;
}

#define REPLACED(own, update) (update)
#define SUM(own, update) ((own) + (update))
#define PRODUCT(own, update) ((own) * (update))
#define LEAST(own, update) ((own) < (update) || (own) != (own) ? (own) : (update))
#define GREATEST(own, update) ((own) > (update) || (own) != (own) ? (own) : (update))

// NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression): one argument is a type.
#define DEFINE_SCATTER(name, Element, MERGE)                                                       \
    static void name(Plane plane) {                                                                \
        const Element *update = plane.updates;                                                     \
        const int64_t *index = plane.indices;                                                      \
        for (int64_t row = 0; row < plane.count; row++, index += plane.moves_rows) {               \
            for (int64_t i = 0; i < plane.inner; i++, update++, index += !plane.moves_rows) {      \
                uint64_t place = own_place(&plane, *index);                                        \
                if (place < (uint64_t)plane.owned) {                                               \
                    Element *own = (Element *)plane.result + place * plane.inner + i;              \
                    *own = MERGE(*own, *update);                                                   \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }
#define DEFINE_MERGES(name, Element, Wrapping)                                                     \
    DEFINE_SCATTER(add_##name, Wrapping, SUM)                                                      \
    DEFINE_SCATTER(multiply_##name, Wrapping, PRODUCT)                                             \
    DEFINE_SCATTER(least_##name, Element, LEAST)                                                   \
    DEFINE_SCATTER(greatest_##name, Element, GREATEST)

DEFINE_SCATTER(replace_1, uint8_t, REPLACED)
DEFINE_SCATTER(replace_2, uint16_t, REPLACED)
DEFINE_SCATTER(replace_4, uint32_t, REPLACED)
DEFINE_SCATTER(replace_8, uint64_t, REPLACED)
DEFINE_MERGES(integers, int64_t, uint64_t)
DEFINE_MERGES(floats, float, float)
DEFINE_MERGES(doubles, double, double)
// NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression)

typedef void ScatterElements(Plane plane);

static ScatterElements *choose_scatter(thimble_type type, Operation merge) {
    static ScatterElements *const REPLACE[] = {
        [1] = replace_1, [2] = replace_2, [4] = replace_4, [8] = replace_8};
    static ScatterElements *const MERGE[][4] = {
        [VALUE_INTEGER] = {add_integers, multiply_integers, least_integers, greatest_integers},
        [VALUE_FLOAT] = {add_floats, multiply_floats, least_floats, greatest_floats},
        [VALUE_DOUBLE] = {add_doubles, multiply_doubles, least_doubles, greatest_doubles}};
    bool merges = merge >= OP_ADD && merge <= OP_MAX;
    return merges ? MERGE[value_type_of(type)][merge - OP_ADD] : REPLACE[type_size(type)];
}

static void scatter_rows(const AlgorithmRun *run, const Plane *plane, Operation merge) {
    size_t row_bytes = (size_t)plane->inner * type_size(run->outputs[0].type);
    for (int64_t row = 0; row < plane->count; row++) {
        uint64_t place = own_place(plane, plane->indices[row]);
        if (place >= (uint64_t)plane->owned) {
            continue;
        }
        const View both[] = {{(char *)plane->result + place * row_bytes, 0, 1},
                             {(char *)plane->updates + (size_t)row * row_bytes, 0, 1}};
        if (merge == SCATTER_REPLACE) {
            memcpy(both[0].data, both[1].data, row_bytes);
        } else {
            run->kernels->apply(merge, both, both, (Extent){1, (int)plane->inner});
        }
    }
}

typedef struct ScatterJob {
    const AlgorithmRun *run;
    int64_t outer_step; // in one task
    int64_t place_step;
} ScatterJob;

static void scatter_plane(const ScatterJob *job, int64_t outer, int64_t first) {
    const AlgorithmRun *run = job->run;
    thimble_type type = run->outputs[0].type;
    Plane plane = {.places = run->arguments[SCATTER_PLACES].integer,
                   .count = run->arguments[SCATTER_COUNT].integer,
                   .inner = run->arguments[SCATTER_INNER].integer,
                   .moves_rows = run->arguments[SCATTER_MOVES_ROWS].integer != 0,
                   .first = first};
    plane.owned = smaller(job->place_step, plane.places - first);
    size_t row_bytes = (size_t)plane.inner * type_size(type);
    size_t start = (size_t)(outer * plane.places + first) * row_bytes;
    plane.result = (char *)run->outputs[0].data + start;
    if (!run->inputs[0].data) {
        memset(plane.result, 0, (size_t)plane.owned * row_bytes);
    } else if (run->inputs[0].data != run->outputs[0].data) {
        memcpy(plane.result, (char *)run->inputs[0].data + start, (size_t)plane.owned * row_bytes);
    }
    if (plane.count <= 0) {
        return;
    }
    int64_t row = outer * plane.count;
    plane.indices = (int64_t *)run->inputs[1].data + (plane.moves_rows ? row : row * plane.inner);
    plane.updates = (char *)run->inputs[2].data + (size_t)row * row_bytes;
    Operation merge = (Operation)run->arguments[SCATTER_MERGE].integer;
    if (plane.moves_rows && plane.inner >= SHORTEST_VECTOR_ROW && plane.inner <= INT32_MAX &&
        (merge == SCATTER_REPLACE || type == THIMBLE_FLOAT32)) {
        scatter_rows(run, &plane, merge);
    } else {
        choose_scatter(type, merge)(plane);
    }
}

static void scatter_tasks(const void *argument, Tasks *tasks) {
    const ScatterJob *job = argument;
    const Value *arguments = job->run->arguments;
    int64_t parts = divide_up(arguments[SCATTER_PLACES].integer, job->place_step);
    int64_t task = 0;
    while (tasks_next(tasks, &task)) {
        int64_t first = task / parts * job->outer_step;
        int64_t end = smaller(first + job->outer_step, arguments[SCATTER_OUTER].integer);
        for (int64_t outer = first; outer < end; outer++) {
            scatter_plane(job, outer, task % parts * job->place_step);
        }
    }
}

void run_scatter(const AlgorithmRun *run) {
    int64_t outer = run->arguments[SCATTER_OUTER].integer;
    int64_t places = run->arguments[SCATTER_PLACES].integer;
    int64_t count = run->arguments[SCATTER_COUNT].integer;
    int64_t inner = run->arguments[SCATTER_INNER].integer;
    if (outer <= 0 || places <= 0 || inner <= 0) {
        return;
    }
    int64_t plane = (places + count) * inner;
    int threads = pool_threads_for(run->pool, (double)outer * (double)plane);
    // Each part reads all the indices, so parts help only where those are little of the work.
    bool moves_rows = run->arguments[SCATTER_MOVES_ROWS].integer && inner >= SHORTEST_VECTOR_ROW;
    int64_t parts = moves_rows || places > 4 * count ? divide_up(threads, outer) : 1;
    const ScatterJob job = {run, divide_up(TASK_ELEMENTS, plane), divide_up(places, parts)};
    pool_run(run->pool, threads,
             divide_up(outer, job.outer_step) * divide_up(places, job.place_step), scatter_tasks,
             &job);
}
