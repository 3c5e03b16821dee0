// Scan. It becomes a repeat of the plan, and a short one is written out.
#include "builder/onnx/ops/rounds.h"
#include "builder/onnx/ops/shared.h"

typedef struct Scan {
    const Call *call;
    Tensor *const *inputs; // what is carried, then what is scanned
    int carried;
    int scanned;
    int collected;
    int *axes; // of each scanned input
    const Expr *length;
    Tensor **outputs; // what is carried, then what is collected
} Scan;

// A list with a value for each scanned input or output, all 0 if it is absent.
static int64_t scan_setting(const Call *call, const char *name, int index, int count) {
    IntegerList list = integers_attribute(call, name);
    if (list.count == 0) {
        return 0;
    }
    require_count(call, list.count, count, name);
    return list.items[index];
}

static const Expr *position_at(const Scan *scan, bool is_reversed, const Expr *step) {
    return is_reversed ? expr_subtract(expr_plus(scan->length, -1), step) : step;
}

static const Expr *output_row(const Scan *scan, int index, const Expr *step) {
    bool is_reversed = scan_setting(scan->call, "scan_output_directions", index, scan->collected);
    return position_at(scan, is_reversed, step);
}

static int output_axis(const Scan *scan, int index, int rank) {
    int64_t axis = scan_setting(scan->call, "scan_output_axes", index, scan->collected);
    return checked_axis(scan->call, axis, rank);
}

// `arguments` has what is carried, and room for what is scanned.
static Tensor **lower_step(const Scan *scan, Tensor **arguments, const Expr *step) {
    const Call *call = scan->call;
    const char *directions = call->opset >= 9 ? "scan_input_directions" : "directions";
    for (int i = 0; i < scan->scanned; i++) {
        bool is_reversed = scan_setting(call, directions, i, scan->scanned);
        arguments[scan->carried + i] = view_at_size(scan->inputs[scan->carried + i], scan->axes[i],
                                                    position_at(scan, is_reversed, step));
    }
    return lower_subgraph(call, graph_attribute(call, "body"), arguments,
                          scan->carried + scan->scanned, call->output_count);
}

static void repeat_scan(const Scan *scan) {
    Graph *graph = scan->call->graph;
    int carried = scan->carried;
    Rounds rounds = begin_rounds(scan->call, scan->inputs, carried);
    const Expr *step = graph_open_repeat(graph, scan->length)->index;
    Tensor **arguments = WORK_NEW(graph->work, Tensor *, carried + scan->scanned);
    read_carried(&rounds, arguments);
    Tensor **results = lower_step(scan, arguments, step);
    write_carried(&rounds, results);
    for (int i = 0; i < scan->collected; i++) {
        collect_row(&rounds, i, scan->length, output_row(scan, i, step), results[carried + i]);
    }
    graph_close_repeat(graph);

    read_carried(&rounds, scan->outputs);
    for (int i = 0; i < scan->collected; i++) {
        Tensor *rows = variable_read(rounds.states[carried + i]);
        scan->outputs[carried + i] =
            view_first_axis_at(rows, output_axis(scan, i, rows->shape.rank));
    }
}

static void unroll_scan(void *argument) {
    const Scan *scan = argument;
    Graph *graph = scan->call->graph;
    int carried = scan->carried;
    int step_count = (int)scan->length->max;
    Tensor **arguments = WORK_NEW(graph->work, Tensor *, carried + scan->scanned);
    for (int i = 0; i < carried; i++) {
        arguments[i] = scan->inputs[i];
    }
    TensorList *rows = WORK_NEW(graph->work, TensorList, scan->collected);
    for (int i = 0; i < scan->collected; i++) {
        rows[i] = (TensorList){WORK_NEW(graph->work, Tensor *, step_count), step_count};
    }

    Meter meter = start_meter(graph);
    for (int number = 0; number < step_count; number++) {
        pay_for_rounds(scan->call, meter);
        const Expr *step = expr_integer(graph, number);
        Tensor **results = lower_step(scan, arguments, step);
        for (int i = 0; i < carried; i++) {
            arguments[i] = results[i];
        }
        for (int i = 0; i < scan->collected; i++) {
            rows[i].items[output_row(scan, i, step)->max] = results[carried + i];
        }
    }

    for (int i = 0; i < carried; i++) {
        scan->outputs[i] = arguments[i];
    }
    for (int i = 0; i < scan->collected; i++) {
        int axis = output_axis(scan, i, rows[i].items[0]->shape.rank + 1);
        scan->outputs[carried + i] = stack_steps(scan->call, rows[i], axis);
    }
}

static Scan read_scan(const Call *call, Tensor *const *inputs, int input_count) {
    Graph *graph = call->graph;
    Scan scan = {call, inputs, .scanned = (int)count_attribute(call, "num_scan_inputs", 0)};
    scan.carried = input_count - scan.scanned;
    if (scan.scanned < 1 || scan.carried < 0 || scan.carried > call->output_count) {
        call_fail(call, "num_scan_inputs does not fit the numbers of its inputs and outputs");
    }
    scan.collected = call->output_count - scan.carried;
    scan.outputs = WORK_NEW(graph->work, Tensor *, call->output_count);
    scan.axes = WORK_NEW(graph->work, int, scan.scanned);
    for (int i = 0; i < scan.scanned; i++) {
        int64_t axis = scan_setting(call, "scan_input_axes", i, scan.scanned);
        scan.axes[i] = checked_axis(call, axis, inputs[scan.carried + i]->shape.rank);
    }
    Tensor *const *scanned = inputs + scan.carried;
    scan.length = scanned[0]->shape.dims[scan.axes[0]];
    for (int i = 1; i < scan.scanned; i++) {
        scan.length = graph_require_equal(graph, scan.length, scanned[i]->shape.dims[scan.axes[i]],
                                          "the lengths of what is scanned");
    }
    return scan;
}

// Returns the call's outputs.
static Tensor **run_scan(const Call *call, Tensor *const *inputs, int input_count) {
    Scan scan = read_scan(call, inputs, input_count);
    bool is_short =
        expr_is_constant(scan.length) && scan.length->max > 0 && is_better_unrolled(scan.length);
    if (!is_short || try_lowering(call->graph, unroll_scan, &scan) != THIMBLE_OK) {
        repeat_scan(&scan);
    }
    return scan.outputs;
}

void lower_scan(Call *call) {
    call->outputs = run_scan(call, call->inputs, call->input_count);
}

// At opset 8, every input and output has a batch axis in front.
void lower_batched_scan(Call *call) {
    Work *work = call->graph->work;
    if (call_input(call, 0)) {
        call_refuse(call, "sequence_lens is not supported");
    }
    int input_count = call->input_count - 1;
    const Expr *batch = ranked_input(call, 1, 1, MAX_RANK)->shape.dims[0];
    TensorList *items = WORK_NEW(work, TensorList, call->output_count);
    Tensor **inputs = WORK_NEW(work, Tensor *, input_count);
    Meter meter = start_meter(call->graph);
    for (int item = 0; item < unrolled_steps(call, batch); item++) {
        pay_for_rounds(call, meter);
        for (int i = 0; i < input_count; i++) {
            Tensor *input = ranked_input(call, 1 + i, 1, MAX_RANK);
            graph_require_equal(call->graph, input->shape.dims[0], batch, "the batch sizes");
            inputs[i] = view_at(input, 0, item);
        }
        Tensor **outputs = run_scan(call, inputs, input_count);
        for (int i = 0; i < call->output_count; i++) {
            LIST_PUSH(work, items[i], outputs[i]);
        }
    }
    for (int i = 0; i < call->output_count; i++) {
        set_output(call, i, stack_steps(call, items[i], 0));
    }
}
