// Running a map: its strips are shared out among the threads.
#include "runtime/cpu/machine/machine.h"

enum {
    ELEMENTS_PER_CYCLE = 8, // of one instruction, roughly
    TASKS_PER_THREAD = 8,
    STACK_LAYERS = 16,
    // A reduction with fewer strips than this is split, if each part is large enough. The parts
    // decide the order of its sums, so their number cannot follow that of the threads.
    ENOUGH_TASKS = 24,
    SMALLEST_PART = 16 * 1024
};

// Strips are numbered in row-major order over the axes that are not reduced. Where the machine
// prefers, a "strip" here is a stack of them.
typedef struct MapJob {
    const HostLaunch *launch;
    const CpuFormula *formula;
    MachineDomain domain;
    size_t machine_bytes;
    Machine *first_machine; // the calling thread's
    int64_t steps[CPU_MAX_AXES];
    int64_t counts[CPU_MAX_AXES];
    int64_t strip_count;
    int64_t strips_per_task;

    // Of a reduction that is split.
    int split_axis;
    int64_t part_count;
    int64_t part_extent;
    size_t saved_bytes;
    char *saved; // [strip][part], after the calling thread's machine
} MapJob;

static Machine *create_machine(const MapJob *job, int thread) {
    return machine_create(job->launch, job->formula, &job->domain,
                          launch_scratch(job->launch, thread), job->machine_bytes);
}

static Machine *machine_of(const MapJob *job, int thread) {
    return thread == 0 ? job->first_machine : create_machine(job, thread);
}

static void locate_strip(const MapJob *job, int64_t number, int64_t *position) {
    for (int axis = job->domain.axis_count - 1; axis >= 0; axis--) {
        position[axis] = job->domain.begins[axis] + number % job->counts[axis] * job->steps[axis];
        number /= job->counts[axis];
    }
}

static void advance_strip(const MapJob *job, int64_t *position) {
    for (int axis = job->domain.axis_count - 1; axis >= 0; axis--) {
        position[axis] += job->steps[axis];
        if (position[axis] < job->domain.begins[axis] + job->counts[axis] * job->steps[axis]) {
            return;
        }
        position[axis] = job->domain.begins[axis];
    }
}

static int length_at(const MapJob *job, const int64_t *position, int axis) {
    int64_t end = job->domain.begins[axis] + job->domain.extents[axis];
    return (int)smaller(job->steps[axis], end - position[axis]);
}

static Extent extent_at(const MapJob *job, const int64_t *position) {
    int count = job->domain.axis_count;
    return (Extent){length_at(job, position, count - 2), length_at(job, position, count - 1)};
}

static void run_stack(const MapJob *job, Machine *machine, int64_t *position) {
    int axis = machine->stack_axis;
    int64_t begin = position[axis];
    int64_t end = begin + length_at(job, position, axis);
    Extent strip = extent_at(job, position);
    for (; position[axis] < end; position[axis] += machine_span(machine, axis)) {
        if (axis == machine->row_axis) {
            strip.rows = (int)smaller(machine->capacity.rows, end - position[axis]);
        }
        machine_run_strip(machine, position, strip);
    }
    position[axis] = begin;
}

static void run_strips(const void *argument, Tasks *tasks) {
    const MapJob *job = argument;
    Machine *machine = machine_of(job, tasks->thread);
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        int64_t first = task * job->strips_per_task;
        int64_t position[CPU_MAX_AXES] = {0};
        locate_strip(job, first, position);
        for (int64_t i = smaller(job->strips_per_task, job->strip_count - first); i > 0; i--) {
            if (machine->stack_axis >= 0) {
                run_stack(job, machine, position);
            } else {
                machine_run_strip(machine, position, extent_at(job, position));
            }
            advance_strip(job, position);
        }
    }
}

static void count_strips(MapJob *job) {
    job->strip_count = 1;
    for (int axis = 0; axis < job->domain.axis_count; axis++) {
        bool is_reduced = machine_reduces(job->first_machine, axis);
        job->counts[axis] = is_reduced ? 1 : divide_up(job->domain.extents[axis], job->steps[axis]);
        job->strip_count *= job->counts[axis];
    }
}

// Narrowing a strip along an axis that is not reduced changes no result.
static void narrow_for_threads(MapJob *job, int axis, int64_t multiple, int threads) {
    if (job->strip_count >= threads || machine_reduces(job->first_machine, axis)) {
        return;
    }
    int64_t parts = divide_up(threads, job->strip_count);
    int64_t step = round_up(divide_up(job->steps[axis], parts), multiple);
    job->steps[axis] = smaller(job->steps[axis], step);
    count_strips(job);
}

// ---- Reductions that are split ----

// Returns false if the reduction is better whole.
static bool choose_parts(MapJob *job, double elements) {
    const Machine *machine = job->first_machine;
    int axis = machine_split_axis(machine);
    if (axis < 0 || job->strip_count >= ENOUGH_TASKS) {
        return false;
    }
    job->saved_bytes = machine_saved_bytes(machine);
    int64_t parts = smaller(ENOUGH_TASKS, (int64_t)(CPU_PARTIAL_RESULT_BYTES / job->saved_bytes));
    if (elements < (double)parts * SMALLEST_PART) {
        parts = (int64_t)elements / SMALLEST_PART;
    }
    parts /= job->strip_count;
    if (parts < 2) {
        return false;
    }
    job->split_axis = axis;
    job->part_extent = round_up(divide_up(job->domain.extents[axis], parts), job->steps[axis]);
    job->part_count = divide_up(job->domain.extents[axis], job->part_extent);
    job->saved = launch_scratch(job->launch, 0) + job->machine_bytes;
    return job->part_count > 1;
}

static void fold_parts(const void *argument, Tasks *tasks) {
    const MapJob *job = argument;
    Machine *machine = machine_of(job, tasks->thread);
    // Tasks go through memory in order, as those of the step that wrote it did.
    bool parts_are_outer = job->split_axis < machine->column_axis;
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        int64_t strip = parts_are_outer ? task % job->strip_count : task / job->part_count;
        int64_t part = parts_are_outer ? task / job->strip_count : task % job->part_count;
        int64_t position[CPU_MAX_AXES] = {0};
        locate_strip(job, strip, position);
        int64_t begin = part * job->part_extent; // a reduced axis never has a window
        int64_t end = smaller(begin + job->part_extent, job->domain.extents[job->split_axis]);
        machine_fold_part(machine, position, extent_at(job, position), begin, end,
                          job->saved + (strip * job->part_count + part) * job->saved_bytes);
    }
}

static void run_in_parts(const MapJob *job, int threads) {
    pool_run(job->launch->pool, threads, job->strip_count * job->part_count, fold_parts, job);
    for (int64_t strip = 0; strip < job->strip_count; strip++) {
        int64_t position[CPU_MAX_AXES] = {0};
        locate_strip(job, strip, position);
        machine_join_parts(job->first_machine, position, extent_at(job, position),
                           job->saved + strip * job->part_count * job->saved_bytes,
                           job->part_count);
    }
}

void run_map(const HostLaunch *launch, const CpuMap *map) {
    MapJob job = {.launch = launch,
                  .formula = &map->formula,
                  .domain = {.axis_count = (int)map->header->axis_count,
                             .reduced = map->header->reduced,
                             .shrinks = map->header->shrinks},
                  .machine_bytes = launch->scratch_bytes};
    job.machine_bytes -= job.domain.shrinks ? CPU_PARTIAL_RESULT_BYTES : 0;
    double elements = 1;
    for (int axis = 0; axis < job.domain.axis_count; axis++) {
        job.domain.begins[axis] = launch_size(launch, map->ranges[axis].begin);
        job.domain.extents[axis] = larger(launch_size(launch, map->ranges[axis].extent), 0);
        elements *= (double)job.domain.extents[axis];
        if (job.domain.extents[axis] == 0 && !(job.domain.reduced >> axis & 1)) {
            return;
        }
    }
    Machine *machine = create_machine(&job, 0);
    job.first_machine = machine;
    for (int axis = 0; axis < job.domain.axis_count; axis++) {
        job.steps[axis] = machine_span(machine, axis);
    }
    if (machine->stack_axis >= 0) {
        job.steps[machine->stack_axis] *= STACK_LAYERS;
    }
    count_strips(&job);

    double cycles = elements * (map->formula.counts.instructions + 1) / ELEMENTS_PER_CYCLE;
    int threads = pool_threads_for(launch->pool, cycles);
    if (choose_parts(&job, elements)) {
        run_in_parts(&job, threads);
        return;
    }
    narrow_for_threads(&job, machine->row_axis, 1, threads);
    narrow_for_threads(&job, machine->column_axis, LINE_ELEMENTS, threads);
    job.strips_per_task = divide_up(job.strip_count, (int64_t)threads * TASKS_PER_THREAD);
    pool_run(launch->pool, threads, divide_up(job.strip_count, job.strips_per_task), run_strips,
             &job);
}
