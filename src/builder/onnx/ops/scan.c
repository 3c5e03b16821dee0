// Scan. It becomes a repeat of the plan, and a short one is written out.
#include "builder/onnx/ops/repeat.h"
#include "builder/onnx/ops/rounds.h"
#include "builder/onnx/ops/shared.h"
#include "builder/onnx/values/choice.h"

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

// Gives a collected output its direction and its axis.
typedef struct ScanOutput {
    const Scan *scan;
    int index;
} ScanOutput;

static Tensor *arrange_output(Tensor *rows, void *user) {
    const ScanOutput *output = user;
    const Scan *scan = output->scan;
    if (scan_setting(scan->call, "scan_output_directions", output->index, scan->collected)) {
        Point source = point_in(&rows->shape);
        source.at[0] = position_at(scan, true, source.at[0]);
        rows = map_like(rows, expr_load(rows, source.at));
    }
    int64_t axis = scan_setting(scan->call, "scan_output_axes", output->index, scan->collected);
    return view_first_axis_at(rows, checked_axis(scan->call, axis, rows->shape.rank));
}

static RoundResults lower_step(const void *user, const Expr *step, Tensor *const *carried) {
    const Scan *scan = user;
    const Call *call = scan->call;
    Tensor **arguments = WORK_NEW(call->graph->work, Tensor *, scan->carried + scan->scanned);
    for (int i = 0; i < scan->carried; i++) {
        arguments[i] = carried[i];
    }
    const char *directions = call->opset >= 9 ? "scan_input_directions" : "directions";
    for (int i = 0; i < scan->scanned; i++) {
        bool is_reversed = scan_setting(call, directions, i, scan->scanned);
        arguments[scan->carried + i] = view_at_size(scan->inputs[scan->carried + i], scan->axes[i],
                                                    position_at(scan, is_reversed, step));
    }
    return (RoundResults){lower_subgraph(call, graph_attribute(call, "body"), arguments,
                                         scan->carried + scan->scanned, call->output_count)};
}

static void unroll_scan(void *argument) {
    Scan *scan = argument;
    Graph *graph = scan->call->graph;
    Tensor *const *carried = scan->inputs;
    TensorList *rows = WORK_NEW(graph->work, TensorList, scan->collected);
    Meter meter = start_meter(graph);
    for (int64_t step = 0; step < scan->length->max; step++) {
        pay_for_rounds(scan->call, meter);
        carried = scan->outputs = lower_step(scan, expr_integer(graph, step), carried).values;
        for (int i = 0; i < scan->collected; i++) {
            LIST_PUSH(graph->work, rows[i], scan->outputs[scan->carried + i]);
        }
    }
    for (int i = 0; i < scan->collected; i++) {
        scan->outputs[scan->carried + i] = stack_steps(scan->call, rows[i], 0);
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
static Tensor **run_scan(Scan *scan) {
    const Expr *length = scan->length;
    bool is_short = expr_is_constant(length) && length->max > 0 && is_better_unrolled(length);
    if (!is_short || try_lowering(length->graph, unroll_scan, scan) != THIMBLE_OK) {
        scan->outputs = lower_rounds(&(Rounds){scan->call, length, .carried = scan->carried,
                                               scan->inputs, scan->collected, lower_step, scan});
    }
    for (int i = 0; i < scan->collected; i++) {
        Tensor **rows = &scan->outputs[scan->carried + i];
        *rows = for_each_side(*rows, arrange_output, &(ScanOutput){scan, i});
    }
    return scan->outputs;
}

void lower_scan(Call *call) {
    Scan scan = read_scan(call, call->inputs, call->input_count);
    call->outputs = run_scan(&scan);
}

// ---- At opset 8, every input and output has a batch axis in front ----

static Tensor *padded_with_zeros(Tensor *rows, void *length) {
    Shape shape = rows->shape;
    shape.dims[0] = length;
    const Point point = point_in(&shape);
    return graph_map(rows->graph, rows->type, &shape,
                     expr_load_if(rows, point.at, expr_less(point.at[0], rows->shape.dims[0])));
}

static RoundResults scan_item(const void *user, const Expr *item, Tensor *const *carried) {
    (void)carried;
    const Call *call = user;
    int count = call->input_count - 1;
    Tensor **inputs = WORK_NEW(call->graph->work, Tensor *, count);
    for (int i = 0; i < count; i++) {
        inputs[i] = view_at_size(call->inputs[1 + i], 0, item);
    }
    Scan scan = read_scan(call, inputs, count);
    const Expr *longest = scan.length;
    if (call_input(call, 0)) {
        scan.length = graph_read_size(LOAD(call->inputs[0], item), longest);
    }
    Tensor **outputs = run_scan(&scan);
    for (int i = scan.carried; i < call->output_count; i++) {
        outputs[i] = for_each_side(outputs[i], padded_with_zeros, (void *)longest);
    }
    return (RoundResults){outputs};
}

void lower_batched_scan(Call *call) {
    const Expr *batch = ranked_input(call, 1, 1, MAX_RANK)->shape.dims[0];
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = ranked_input(call, i, 1, i == 0 ? 1 : MAX_RANK);
        if (input) {
            graph_require_equal(call->graph, input->shape.dims[0], batch, "the batch sizes");
        }
    }
    call->outputs =
        lower_rounds(&(Rounds){call, batch, .collected = call->output_count, scan_item, call});
}
