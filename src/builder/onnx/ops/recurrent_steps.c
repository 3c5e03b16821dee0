// A recurrent layer with any attributes. The inputs of all steps go through one matrix product;
// each step is then a product with the state, and maps over batch and hidden units. A short
// sequence is written out.
#include "builder/ir/control.h"
#include "builder/onnx/ops/recurrent.h"

static const Expr *activate(const Activation *activation, const Expr *x) {
    switch (activation->kind) {
    case RELU:
        return relu(x);
    case TANH:
        return expr_unary(OP_TANH, x);
    case SIGMOID:
        return expr_unary(OP_SIGMOID, x);
    case AFFINE:
        return shifted(scaled(x, activation->alpha), activation->beta);
    case LEAKY_RELU:
        return leaky_relu(x, number_like(x, activation->alpha));
    case THRESHOLDED_RELU:
        return thresholded_relu(x, activation->alpha);
    case SCALED_TANH:
        return scaled(expr_unary(OP_TANH, scaled(x, activation->beta)), activation->alpha);
    case HARD_SIGMOID:
        return hard_sigmoid(x, activation->alpha, activation->beta);
    case ELU:
        return elu(x, activation->alpha);
    case SOFTSIGN:
        return softsign(x);
    default:
        return softplus(x);
    }
}

// ---- One step ----

// One direction of the layer.
typedef struct Layer {
    const Call *call;
    RecurrentCell cell;
    int direction;
    const Expr *units;
    Shape state_shape; // batch, units
    const Activation *activations;
    Tensor *recurrence; // units, gates * units
    Tensor *bias;       // or NULL
} Layer;

typedef struct RecurrentState {
    Tensor *hidden;
    Tensor *cell; // only in an LSTM
} RecurrentState;

static const Expr *unit_of_gate(const Layer *layer, int gate) {
    return expr_add(expr_times(layer->units, gate), expr_index(1, layer->units));
}

static const Expr *load_gate(const Layer *layer, Tensor *gates, int gate) {
    return LOAD(gates, expr_index(0, layer->state_shape.dims[0]), unit_of_gate(layer, gate));
}

// The biases for R follow those for W, so theirs are the gates after the last.
static const Expr *plus_bias(const Layer *layer, const Expr *x, int gate) {
    if (!layer->bias) {
        return x;
    }
    const Expr *direction = expr_integer(x->graph, layer->direction);
    return expr_add(x, LOAD(layer->bias, direction, unit_of_gate(layer, gate)));
}

// The state times the part of R for `count` gates from `first` on.
static Tensor *recur(const Layer *layer, Tensor *state, int first, int count) {
    Tensor *part = view_slice(layer->recurrence, 1, expr_times(layer->units, first),
                              expr_times(layer->units, count));
    return matrix_product(layer->call, state, part);
}

static const Expr *gate_sum(const Layer *layer, Tensor *inputs, Tensor *recurred, int gate,
                            int gates) {
    const Expr *sum = expr_add(load_gate(layer, inputs, gate), load_gate(layer, recurred, gate));
    return plus_bias(layer, plus_bias(layer, sum, gate), gates + gate);
}

static const Expr *open_gate(const Layer *layer, int activation, const Expr *sum) {
    const OnnxAttribute *clip = find_attribute(layer->call, "clip", ATTRIBUTE_FLOAT);
    if (clip) {
        sum = clamped(sum, number_like(sum, -clip->real), number_like(sum, clip->real));
    }
    return activate(&layer->activations[activation], sum);
}

static const Expr *one_minus(const Expr *x) {
    return expr_subtract(number_like(x, 1), x);
}

static RecurrentState rnn_step(const Layer *layer, Tensor *inputs, RecurrentState state) {
    const Expr *sum = gate_sum(layer, inputs, recur(layer, state.hidden, 0, 1), 0, 1);
    return (RecurrentState){map_like(state.hidden, open_gate(layer, 0, sum))};
}

static RecurrentState gru_step(const Layer *layer, Tensor *inputs, RecurrentState state) {
    enum {
        UPDATE,
        RESET,
        CANDIDATE,
        GATES
    };
    bool resets_last = layer->cell == CELL_GRU_RESET_LAST;
    Tensor *recurred = recur(layer, state.hidden, 0, resets_last ? GATES : CANDIDATE);
    const Expr *update = open_gate(layer, 0, gate_sum(layer, inputs, recurred, UPDATE, GATES));
    const Expr *reset = open_gate(layer, 0, gate_sum(layer, inputs, recurred, RESET, GATES));
    const Expr *previous = load_in_place(state.hidden);

    const Expr *memory;
    if (resets_last) {
        memory = plus_bias(layer, load_gate(layer, recurred, CANDIDATE), GATES + CANDIDATE);
        memory = expr_multiply(reset, memory);
    } else {
        Tensor *remembered = map_like(state.hidden, expr_multiply(reset, previous));
        memory = load_in_place(recur(layer, remembered, CANDIDATE, 1));
        memory = plus_bias(layer, memory, GATES + CANDIDATE);
    }
    const Expr *fresh = plus_bias(layer, load_gate(layer, inputs, CANDIDATE), CANDIDATE);
    const Expr *candidate = open_gate(layer, 1, expr_add(fresh, memory));
    const Expr *next =
        expr_add(expr_multiply(one_minus(update), candidate), expr_multiply(update, previous));
    return (RecurrentState){map_like(state.hidden, next)};
}

static const Expr *plus_peephole(const Layer *layer, const Expr *sum, int gate, Tensor *cell) {
    Tensor *peepholes = call_input(layer->call, INPUT_PEEPHOLES);
    if (!peepholes) {
        return sum;
    }
    const Expr *direction = expr_integer(sum->graph, layer->direction);
    const Expr *weight = LOAD(peepholes, direction, unit_of_gate(layer, gate));
    return expr_add(sum, expr_multiply(weight, load_in_place(cell)));
}

static RecurrentState lstm_step(const Layer *layer, Tensor *inputs, RecurrentState state) {
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE,
        GATES
    };
    Tensor *recurred = recur(layer, state.hidden, 0, GATES);
    const Expr *sums[GATES];
    for (int gate = 0; gate < GATES; gate++) {
        sums[gate] = gate_sum(layer, inputs, recurred, gate, GATES);
    }
    const Expr *input = open_gate(layer, 0, plus_peephole(layer, sums[INPUT], INPUT, state.cell));
    const Expr *forget =
        open_gate(layer, 0, plus_peephole(layer, sums[FORGET], FORGET, state.cell));
    if (flag_attribute(layer->call, "input_forget", false)) {
        forget = one_minus(input);
    }
    const Expr *kept = expr_multiply(forget, load_in_place(state.cell));
    const Expr *added = expr_multiply(input, open_gate(layer, 1, sums[CANDIDATE]));
    Tensor *cell = map_like(state.cell, expr_add(kept, added));

    const Expr *output = open_gate(layer, 0, plus_peephole(layer, sums[OUTPUT], OUTPUT, cell));
    const Expr *shown = activate(&layer->activations[2], load_in_place(cell));
    return (RecurrentState){map_like(state.hidden, expr_multiply(output, shown)), cell};
}

// ---- The sequence ----

static Tensor *initial_state(const Layer *layer, int input) {
    const Call *call = layer->call;
    if (!call_input(call, input)) {
        return map_filled(call->graph, call->inputs[INPUT_X]->type, &layer->state_shape, 0);
    }
    Tensor *state = view_at(call->inputs[input], is_batch_first(call), layer->direction);
    return graph_map(call->graph, state->type, &layer->state_shape,
                     expr_load(state, point_in(&layer->state_shape).at));
}

static Tensor *transposed_weights(const Layer *layer, int input) {
    return view_transpose(view_at(layer->call->inputs[input], 0, layer->direction), (int[]){1, 0});
}

// Past the end of its sequence, an item keeps its state and gives zeros.
static Tensor *while_running(const Layer *layer, const Expr *time, Tensor *value,
                             Tensor *afterwards) {
    const Expr *batch = layer->state_shape.dims[0];
    Tensor *lengths = call_input(layer->call, INPUT_LENGTHS);
    if (!lengths || !value) {
        return value;
    }
    const Expr *runs = expr_less(time, LOAD(lengths, expr_index(0, batch)));
    const Expr *element = load_in_place(value);
    const Expr *otherwise = afterwards ? load_in_place(afterwards) : number_like(element, 0);
    return map_like(value, expr_select(runs, element, otherwise));
}

typedef struct Sweep {
    const Layer *layer;
    bool is_backward;
    Tensor *inputs; // every step's, times W
    int time_axis;
    const Expr *length;
} Sweep;

static const Expr *time_of(const Sweep *sweep, const Expr *step) {
    return sweep->is_backward ? expr_subtract(expr_plus(sweep->length, -1), step) : step;
}

// Moves the state on, and returns the output at that time.
static Tensor *advance(const Sweep *sweep, const Expr *time, RecurrentState *state) {
    const Layer *layer = sweep->layer;
    Tensor *inputs = view_at_size(sweep->inputs, sweep->time_axis, time);
    RecurrentState next = layer->cell == CELL_RNN    ? rnn_step(layer, inputs, *state)
                          : layer->cell == CELL_LSTM ? lstm_step(layer, inputs, *state)
                                                     : gru_step(layer, inputs, *state);
    state->hidden = while_running(layer, time, next.hidden, state->hidden);
    state->cell = while_running(layer, time, next.cell, state->cell);
    return while_running(layer, time, next.hidden, NULL);
}

// These two leave the last state, and return every step's output if the node wants that.
static Tensor *sweep_unrolled(const Sweep *sweep, RecurrentState *state) {
    const Call *call = sweep->layer->call;
    int count = (int)sweep->length->max;
    TensorList outputs = {WORK_NEW(call->graph->work, Tensor *, count), count};
    for (int step = 0; step < count; step++) {
        const Expr *time = time_of(sweep, expr_integer(call->graph, step));
        outputs.items[time->max] = advance(sweep, time, state);
    }
    return wants_output(call, 0) ? view_stack(call, outputs, sweep->time_axis) : NULL;
}

static RecurrentState read_states(RecurrentState states) {
    Tensor *hidden = variable_read(states.hidden);
    return (RecurrentState){hidden, states.cell ? variable_read(states.cell) : NULL};
}

static Tensor *sweep_as_loop(const Sweep *sweep, RecurrentState *state) {
    const Call *call = sweep->layer->call;
    Shape shape = stacked_shape(call, sweep->length, &sweep->layer->state_shape);
    Tensor *outputs =
        wants_output(call, 0) ? variable_create(call->graph, state->hidden->type, &shape) : NULL;
    RecurrentState carried = {variable_from(state->hidden)};
    carried.cell = state->cell ? variable_from(state->cell) : NULL;

    const Expr *time = time_of(sweep, graph_open_repeat(call->graph, sweep->length)->index);
    *state = read_states(carried);
    Tensor *output = advance(sweep, time, state);
    if (outputs) {
        variable_write_row(outputs, time, output);
    }
    variable_write(carried.hidden, state->hidden);
    if (carried.cell) {
        variable_write(carried.cell, state->cell);
    }
    graph_close_repeat(call->graph);

    *state = read_states(carried);
    return outputs ? view_first_axis_at(variable_read(outputs), sweep->time_axis) : NULL;
}

// Returns the last state, and sets *sequence to every step's output if the node wants that.
static RecurrentState run_layer(const Layer *layer, bool is_backward, Tensor **sequence) {
    const Call *call = layer->call;
    Tensor *x = call->inputs[INPUT_X];
    int time_axis = is_batch_first(call);
    const Expr *length = x->shape.dims[time_axis];
    Tensor *inputs = matrix_product(call, x, transposed_weights(layer, INPUT_W));
    Sweep sweep = {layer, is_backward, inputs, time_axis, length};

    RecurrentState state = {initial_state(layer, INPUT_HIDDEN)};
    state.cell = layer->cell == CELL_LSTM ? initial_state(layer, INPUT_CELL) : NULL;
    bool is_short = expr_is_constant(length) && length->max <= MOST_STEPS_BETTER_UNROLLED;
    *sequence = is_short ? sweep_unrolled(&sweep, &state) : sweep_as_loop(&sweep, &state);
    // An item of length 0 ends with zeros and not its initial state, as in ONNX Runtime.
    const Expr *start = expr_integer(call->graph, 0);
    if (call_input(call, INPUT_HIDDEN)) {
        state.hidden = while_running(layer, start, state.hidden, NULL);
    }
    if (layer->cell == CELL_LSTM && call_input(call, INPUT_CELL)) {
        state.cell = while_running(layer, start, state.cell, NULL);
    }
    return state;
}

void recur_step_by_step(const Recurrent *recurrent, Tensor **results) {
    const Call *call = recurrent->call;
    TensorList parts[3] = {0};
    for (int direction = 0; direction < recurrent->direction_count; direction++) {
        Layer layer = {
            .call = call,
            .cell = recurrent->cell,
            .direction = direction,
            .units = recurrent->units,
            .state_shape = SHAPE(recurrent->batch, recurrent->units),
            .activations = &recurrent->activations[(size_t)direction * recurrent->activation_count],
            .bias = call_input(call, INPUT_BIAS),
        };
        layer.recurrence = transposed_weights(&layer, INPUT_R);
        Tensor *sequence;
        RecurrentState last =
            run_layer(&layer, recurrent->is_reversed || direction == 1, &sequence);
        LIST_PUSH(call->graph->work, parts[0], sequence);
        LIST_PUSH(call->graph->work, parts[1], last.hidden);
        LIST_PUSH(call->graph->work, parts[2], last.cell);
    }
    for (int i = 0; i < 3; i++) {
        if (wants_output(call, i) && parts[i].count > 0 && parts[i].items[0]) {
            results[i] = view_stack(call, parts[i], (i == 0 ? 1 : 0) + is_batch_first(call));
        }
    }
}
