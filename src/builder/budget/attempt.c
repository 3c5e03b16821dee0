#include "builder/budget/attempt.h"

#include "builder/ir/computed_sizes.h"
#include "builder/ir/layout.h"
#include "builder/ir/verify.h"
#include "builder/passes/tables.h"
#include "builder/plan/profiles.h"
#include "builder/schedule/rewrites.h"
#include "builder/stages/scratch_limit.h"

#include <string.h>

static _Noreturn void refuse_unbounded(Work *work, int count, const char *const *names) {
    Text list = {work};
    for (int i = 0; i < count; i++) {
        text_append(&list, "%s\"%s\"", i ? ", " : "", names[i]);
    }
    work_fail(work, THIMBLE_ERROR_ARGUMENT,
              "a budget needs a bound on every size that comes from data, and there is none on %s; "
              "state the most that each may be, as in `bounds=%s=1000`",
              text_string(&list), count > 0 ? names[0] : "");
}

static void require_largest_shapes(Graph *graph, const EngineRequest *request, int profile) {
    for (int i = 0; i < graph->inputs.count; i++) {
        const Tensor *input = graph->inputs.items[i];
        const thimble_shape *max = &request->ranges[profile * graph->inputs.count + i].max;
        for (int axis = 0; axis < max->rank; axis++) {
            if (max->dims[axis] == THIMBLE_UNKNOWN) {
                work_fail(graph->work, THIMBLE_ERROR_ARGUMENT,
                          "a budget needs a largest shape, and axis %d of input \"%s\" has none; "
                          "give it a range with `profiles`, or fix it with `shapes`",
                          axis, input->name);
            }
        }
    }
}

void assume_largest_shapes(Graph *graph, const EngineRequest *request) {
    double most = -1;
    for (int profile = 0; profile < request->profile_count; profile++) {
        require_largest_shapes(graph, request, profile);
        SymbolValues largest = profile_symbols(graph, request, profile, SHAPES_LARGEST);
        double bytes = 0;
        for (int i = 0; i < graph->nodes.count; i++) {
            const Node *node = graph->nodes.items[i];
            const Expr *size = node->sets_symbol;
            if (size) {
                largest.values[size->value.integer] =
                    expr_evaluate(expr_over_all_rounds(size), &largest);
            }
            bytes += (double)expr_evaluate(tensor_most_bytes(node->outputs[0]), &largest);
        }
        if (bytes > most) {
            graph->budgeted = largest;
            most = bytes;
        }
    }
}

static void require_bounds(Graph *graph) {
    NameList names = {0};
    TensorList tensors = activations_of(graph);
    for (int i = 0; i < tensors.count; i++) {
        list_unbounded_sizes(tensor_most_bytes(tensor_storage(tensors.items[i])), &names);
    }
    if (names.count > 0) {
        refuse_unbounded(graph->work, names.count, names.items);
    }
}

static void plan(void *argument) {
    Attempt *attempt = argument;
    const Means *means = &attempt->means;
    Graph *graph = graph_create(attempt->work);
    attempt->graph = graph;
    Build build = *attempt->build;
    build.is_scheduled = !means->is_plain;
    attempt->request = prepare_graph(&build, graph);
    require_bounds(graph);
    if (means->is_plain) {
        return;
    }
    assume_largest_shapes(graph, &attempt->request);

    reorder_nodes(graph);
    attempt->is_redundant = means->recomputes && !recompute_after_statistics(graph);
    if (means->streams) {
        fetch_table_rows(graph);
    } else {
        share_tables(graph, attempt->request.targets[0]);
    }
    if (means->piece_bytes > 0) {
        attempt->is_redundant |= !split_large_weights(graph, means->piece_bytes);
    }
    if (!attempt->is_redundant) {
        Target *target = create_newest_target(attempt->build, graph);
        attempt->choices = (Choices){survey_graph(graph, &attempt->request, target, means->threads),
                                     means->streams};
    }
}

void attempt_discard(Attempt *attempt) {
    if (attempt && attempt->work) {
        work_destroy(attempt->work);
        attempt->work = NULL;
    }
}

static void discard_later(void *attempt) {
    attempt_discard(attempt);
}

Attempt *attempt_plan(Work *parent, const Build *build, Means means) {
    Attempt *attempt = WORK_NEW(parent, Attempt, 1);
    *attempt = (Attempt){.build = build, .means = means};
    work_defer(parent, discard_later, attempt);
    attempt->work = work_create_like(parent);
    if (!attempt->work) {
        work_fail(parent, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    work_check(parent, work_run(attempt->work, plan, attempt, work_error(parent)));
    return attempt;
}

typedef struct Scheduling {
    Attempt *attempt;
    int64_t available;
    Schedule schedule;
} Scheduling;

static void choose(void *argument) {
    Scheduling *scheduling = argument;
    scheduling->schedule = choose_schedule(&scheduling->attempt->choices, scheduling->available);
}

Schedule attempt_schedule(Work *parent, Attempt *attempt, int64_t available) {
    Scheduling scheduling = {attempt, available};
    work_check(parent, work_run(attempt->work, choose, &scheduling, work_error(parent)));
    return scheduling.schedule;
}

// ---- Measuring the result ----

enum {
    MOST_NAMED_STEPS = 3,
    PEAK_PARTS = 16 // a step within one of these of the peak is at the peak too
};

typedef struct PeakSteps {
    int64_t bytes;
    int count;
    const char *names[MOST_NAMED_STEPS];
} PeakSteps;

static void note_step(void *user, const thimble_step_info *step) {
    PeakSteps *peak = user;
    if (step->live_bytes > peak->bytes + peak->bytes / PEAK_PARTS) {
        *peak = (PeakSteps){.bytes = step->live_bytes};
    }
    bool is_at_peak = step->live_bytes >= peak->bytes - peak->bytes / PEAK_PARTS;
    bool is_new = peak->count == 0 || strcmp(peak->names[peak->count - 1], step->name) != 0;
    if (is_at_peak && is_new && peak->count < MOST_NAMED_STEPS) {
        peak->names[peak->count++] = step->name;
    }
}

static void destroy_engine(void *engine) {
    thimble_engine_destroy(engine);
}

// The runtime has the one definition of the total, so the builder asks it.
static void measure(Attempt *attempt, int descriptor, int architecture, bool copies_buffers) {
    Work *work = attempt->work;
    thimble_engine_options options = {
        .plan_only = true, .architecture = architecture, .copies_buffers = copies_buffers};
    thimble_engine *engine = NULL;
    work_check(work,
               thimble_engine_load_descriptor(descriptor, &options, &engine, work_error(work)));
    work_defer(work, destroy_engine, engine);

    PeakSteps peak = {0};
    thimble_memory memory;
    thimble_usage usage = {.threads = attempt->means.threads};
    thimble_prediction_details details = {.visit_step = note_step, .user = &peak};
    work_check(work, thimble_engine_predict(engine, &usage, &memory, &details, work_error(work)));
    if (memory.total == THIMBLE_UNKNOWN) {
        const thimble_engine_info *info = thimble_engine_get_info(engine);
        refuse_unbounded(work, info->unbounded_size_count, info->unbounded_sizes);
    }
    if (!copies_buffers) {
        attempt->usual_total =
            memory.total > attempt->usual_total ? memory.total : attempt->usual_total;
    } else if (memory.total > attempt->memory.total) {
        Text names = {work};
        for (int i = 0; i < peak.count; i++) {
            text_append(&names, "%s\"%s\"", i ? ", " : "", peak.names[i]);
        }
        attempt->memory = memory;
        attempt->peak_steps = text_string(&names);
    }
}

static void write_and_measure(void *argument) {
    const Scheduling *scheduling = argument;
    Attempt *attempt = scheduling->attempt;
    Work *work = attempt->work;
    if (!attempt->means.is_plain) {
        apply_schedule(&scheduling->schedule);
        verify_graph_in_tests(attempt->graph, "scheduling");
    }
    limit_scratch(attempt->build, attempt->graph, &attempt->request);
    attempt->draft = draft_engine(attempt->graph, &attempt->request);
    Plan *plan = &attempt->draft.plan;
    plan->budget = INT64_MAX; // the runtime is thriftier with any, and this one limits nothing
    int descriptor = -1;
    work_check(work,
               engine_writer_seal(attempt->draft.writer, plan, &descriptor, work_error(work)));
    for (uint32_t i = 0; i < plan->target_count; i++) {
        measure(attempt, descriptor, (int)plan->targets[i].architecture, false);
        measure(attempt, descriptor, (int)plan->targets[i].architecture, true);
    }
}

void attempt_write(Work *parent, Attempt *attempt, const Schedule *schedule) {
    Scheduling scheduling = {attempt, .schedule = schedule ? *schedule : (Schedule){0}};
    work_check(parent, work_run(attempt->work, write_and_measure, &scheduling, work_error(parent)));
}

void attempt_publish(Work *parent, Attempt *attempt, int64_t budget) {
    Draft *draft = &attempt->draft;
    draft->plan.budget = (uint64_t)budget;
    draft->plan.process_budget = (uint64_t)attempt->build->options->process_budget;
    work_check(parent, engine_writer_finish(draft->writer, &draft->plan, work_error(parent)));
}
