// Running a map: its strips are shared out among the threads.
#include "runtime/cpu/machine.h"

enum {
    ELEMENTS_PER_CYCLE = 8, // of one instruction, roughly
    TASKS_PER_THREAD = 8,
    LINE_ELEMENTS = 16
};

// Strips are numbered in row-major order over the axes that are not reduced.
typedef struct MapJob {
    const Launch *launch;
    const CpuFormula *formula;
    Domain domain;
    Machine *first_machine; // the calling thread's
    int64_t steps[CPU_MAX_AXES];
    int64_t counts[CPU_MAX_AXES];
    int64_t strip_count;
    int64_t strips_per_task;
} MapJob;

static Machine *create_machine(const MapJob *job, int thread) {
    return machine_create(job->launch, job->formula, &job->domain,
                          launch_scratch(job->launch, thread), job->launch->scratch_bytes);
}

static void run_strips(const MapJob *job, Machine *machine, int64_t first, int64_t count) {
    const Domain *domain = &job->domain;
    int rows = machine->row_axis;
    int columns = machine->column_axis;
    int64_t done[CPU_MAX_AXES] = {0};
    for (int axis = columns; axis >= 0; axis--) {
        done[axis] = first % job->counts[axis] * job->steps[axis];
        first /= job->counts[axis];
    }
    for (; count > 0; count--) {
        int64_t position[CPU_MAX_AXES];
        for (int axis = 0; axis <= columns; axis++) {
            position[axis] = domain->begins[axis] + done[axis];
        }
        Extent strip = {
            (int)smaller(job->steps[rows], domain->extents[rows] - done[rows]),
            (int)smaller(job->steps[columns], domain->extents[columns] - done[columns])};
        machine_run_strip(machine, position, strip);

        for (int axis = columns; axis >= 0; axis--) {
            done[axis] += job->steps[axis];
            if (done[axis] < job->counts[axis] * job->steps[axis]) {
                break;
            }
            done[axis] = 0;
        }
    }
}

static void run_tasks(const void *argument, Tasks *tasks) {
    const MapJob *job = argument;
    Machine *machine = tasks->thread == 0 ? job->first_machine : NULL;
    for (int64_t task = 0; tasks_next(tasks, &task);) {
        if (!machine) {
            machine = create_machine(job, tasks->thread);
        }
        int64_t first = task * job->strips_per_task;
        run_strips(job, machine, first, smaller(job->strips_per_task, job->strip_count - first));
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

void run_map(const Launch *launch, const CpuMap *map) {
    MapJob job = {.launch = launch,
                  .formula = &map->formula,
                  .domain = {.axis_count = (int)map->header->axis_count,
                             .reduced = map->header->reduced,
                             .shrinks = map->header->shrinks}};
    double elements = 1;
    for (int axis = 0; axis < job.domain.axis_count; axis++) {
        job.domain.begins[axis] = launch_size(launch, map->ranges[axis].begin);
        job.domain.extents[axis] = larger(launch_size(launch, map->ranges[axis].extent), 0);
        job.steps[axis] = 1;
        elements *= (double)job.domain.extents[axis];
    }
    Machine *machine = create_machine(&job, 0);
    job.first_machine = machine;
    job.steps[machine->row_axis] = machine->capacity.rows;
    job.steps[machine->column_axis] = machine->capacity.columns;
    count_strips(&job);
    if (job.strip_count == 0) {
        return;
    }

    double cycles = elements * (map->formula.counts.instructions + 1) / ELEMENTS_PER_CYCLE;
    int threads = pool_threads_for(launch->pool, cycles);
    narrow_for_threads(&job, machine->row_axis, 1, threads);
    narrow_for_threads(&job, machine->column_axis, LINE_ELEMENTS, threads);
    job.strips_per_task = divide_up(job.strip_count, (int64_t)threads * TASKS_PER_THREAD);
    pool_run(launch->pool, threads, divide_up(job.strip_count, job.strips_per_task), run_tasks,
             &job);
}
