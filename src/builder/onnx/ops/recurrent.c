// RNN, GRU and LSTM. The inputs of all steps go through one matrix product; each step is then a
// product with the state, and maps over batch and hidden units. A short sequence is written out.
#include "base/text.h"
#include "builder/ir/control.h"
#include "builder/onnx/ops/shared.h"

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_HIDDEN,
    INPUT_CELL,
    INPUT_PEEPHOLES
};

// ---- Activations ----

typedef enum ActivationKind {
    RELU,
    TANH,
    SIGMOID,
    AFFINE,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    SCALED_TANH,
    HARD_SIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS
} ActivationKind;

typedef struct Activation {
    const char *name;
    ActivationKind kind;
    int parameter_count;
    double alpha;
    double beta;
} Activation;

static const Activation ACTIVATIONS[] = {
    {"Relu", RELU},
    {"Tanh", TANH},
    {"Sigmoid", SIGMOID},
    {"Affine", AFFINE, 2, 1, 0},
    {"LeakyRelu", LEAKY_RELU, 1, 0.01},
    {"ThresholdedRelu", THRESHOLDED_RELU, 1, 1},
    {"ScaledTanh", SCALED_TANH, 2, 1, 1},
    {"HardSigmoid", HARD_SIGMOID, 2, 0.2, 0.5},
    {"Elu", ELU, 1, 1},
    {"Softsign", SOFTSIGN},
    {"Softplus", SOFTPLUS},
};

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

static Activation activation_named(const Call *call, const char *name) {
    for (size_t i = 0; i < COUNT_OF(ACTIVATIONS); i++) {
        if (equal_ignoring_case(name, ACTIVATIONS[i].name)) {
            return ACTIVATIONS[i];
        }
    }
    call_fail(call, "there is no activation \"%s\"", name);
}

// Each activation that has a parameter takes the next value of the list, while there is one.
static void take_parameter(const Call *call, const char *list, int *taken, double *parameter) {
    const OnnxAttribute *values = find_attribute(call, list, ATTRIBUTE_FLOATS);
    if (values && *taken < values->reals.count) {
        *parameter = values->reals.items[(*taken)++];
    }
}

// ---- One step ----

// One direction of the layer.
typedef struct Layer {
    const Call *call;
    int direction;
    const Expr *units;
    Shape state_shape; // batch, units
    const Activation *activations;
    Tensor *recurrence; // units, gates * units
    Tensor *bias;       // or NULL
} Layer;

typedef struct State {
    Tensor *hidden;
    Tensor *cell; // only in an LSTM
} State;

typedef struct Cell {
    int gate_count;
    int activation_count;
    ActivationKind activations[3];
    bool has_cell_state;
    // `inputs` is the step's input times W: batch, gates * units.
    State (*step)(const Layer *layer, Tensor *inputs, State state);
} Cell;

static const Expr *unit_of_gate(const Layer *layer, int gate) {
    return expr_add(expr_times(layer->units, gate), expr_index(1, layer->units));
}

static const Expr *load_gate(const Layer *layer, Tensor *gates, int gate) {
    return LOAD(gates, expr_index(0, layer->state_shape.dims[0]), unit_of_gate(layer, gate));
}

// The biases for R follow those for W, so theirs are the gates from gate_count on.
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
                            int gate_count) {
    const Expr *sum = expr_add(load_gate(layer, inputs, gate), load_gate(layer, recurred, gate));
    return plus_bias(layer, plus_bias(layer, sum, gate), gate_count + gate);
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

static State rnn_step(const Layer *layer, Tensor *inputs, State state) {
    const Expr *sum = gate_sum(layer, inputs, recur(layer, state.hidden, 0, 1), 0, 1);
    return (State){map_like(state.hidden, open_gate(layer, 0, sum))};
}

static State gru_step(const Layer *layer, Tensor *inputs, State state) {
    enum {
        UPDATE,
        RESET,
        CANDIDATE,
        GATES
    };
    bool resets_last = flag_attribute(layer->call, "linear_before_reset", false);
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
    return (State){map_like(state.hidden, next)};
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

static State lstm_step(const Layer *layer, Tensor *inputs, State state) {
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
    return (State){map_like(state.hidden, expr_multiply(output, shown)), cell};
}

// ---- The sequence ----

static Activation *read_activations(const Call *call, const Cell *cell, int direction_count) {
    int count = cell->activation_count * direction_count;
    const OnnxAttribute *names = find_attribute(call, "activations", ATTRIBUTE_STRINGS);
    if (names && names->strings.count < count) {
        require_count(call, names->strings.count, count, "activations");
    }
    Activation *activations = WORK_NEW(call->graph->work, Activation, count);
    int alphas_taken = 0;
    int betas_taken = 0;
    for (int i = 0; i < count; i++) {
        activations[i] = names ? activation_named(call, names->strings.items[i])
                               : ACTIVATIONS[cell->activations[i % cell->activation_count]];
        if (activations[i].parameter_count >= 1) {
            take_parameter(call, "activation_alpha", &alphas_taken, &activations[i].alpha);
        }
        if (activations[i].parameter_count == 2) {
            take_parameter(call, "activation_beta", &betas_taken, &activations[i].beta);
        }
    }
    return activations;
}

// With layout 1 the batch comes first, in the input and in the states.
static bool is_batch_first(const Call *call) {
    return flag_attribute(call, "layout", false);
}

static Tensor *initial_state(const Layer *layer, int input) {
    const Call *call = layer->call;
    if (!call_input(call, input)) {
        return map_filled(call->graph, call->inputs[INPUT_X]->type, &layer->state_shape, 0);
    }
    const Expr *directions = call->inputs[INPUT_W]->shape.dims[0];
    const Expr *batch = layer->state_shape.dims[0];
    Shape shape = is_batch_first(call) ? SHAPE(batch, directions, layer->units)
                                       : SHAPE(directions, batch, layer->units);
    Tensor *state =
        view_at(shaped_input(call, input, &shape), is_batch_first(call), layer->direction);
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
    Tensor *lengths = shaped_input(layer->call, INPUT_LENGTHS, &SHAPE(batch));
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
    const Cell *cell;
    bool is_backward;
    Tensor *inputs; // every step's, times W
    int time_axis;
    const Expr *length;
} Sweep;

static const Expr *time_of(const Sweep *sweep, const Expr *step) {
    return sweep->is_backward ? expr_subtract(expr_plus(sweep->length, -1), step) : step;
}

// Moves the state on, and returns the output at that time.
static Tensor *advance(const Sweep *sweep, const Expr *time, State *state) {
    const Layer *layer = sweep->layer;
    State next =
        sweep->cell->step(layer, view_at_size(sweep->inputs, sweep->time_axis, time), *state);
    state->hidden = while_running(layer, time, next.hidden, state->hidden);
    state->cell = while_running(layer, time, next.cell, state->cell);
    return while_running(layer, time, next.hidden, NULL);
}

// These two leave the last state, and return every step's output if the node wants that.
static Tensor *sweep_unrolled(const Sweep *sweep, State *state) {
    const Call *call = sweep->layer->call;
    int count = (int)sweep->length->max;
    TensorList outputs = {WORK_NEW(call->graph->work, Tensor *, count), count};
    for (int step = 0; step < count; step++) {
        const Expr *time = time_of(sweep, expr_integer(call->graph, step));
        outputs.items[time->max] = advance(sweep, time, state);
    }
    return wants_output(call, 0) ? view_stack(call, outputs, sweep->time_axis) : NULL;
}

static State read_states(State states) {
    Tensor *hidden = state_read(states.hidden);
    return (State){hidden, states.cell ? state_read(states.cell) : NULL};
}

static Tensor *sweep_as_loop(const Sweep *sweep, State *state) {
    const Call *call = sweep->layer->call;
    Shape shape = stacked_shape(call, sweep->length, &sweep->layer->state_shape);
    Tensor *outputs =
        wants_output(call, 0) ? state_create(call->graph, state->hidden->type, &shape) : NULL;
    State carried = {state_from(state->hidden)};
    carried.cell = state->cell ? state_from(state->cell) : NULL;

    const Expr *time = time_of(sweep, graph_open_repeat(call->graph, sweep->length)->index);
    *state = read_states(carried);
    Tensor *output = advance(sweep, time, state);
    if (outputs) {
        state_write_row(outputs, time, output);
    }
    state_write(carried.hidden, state->hidden);
    if (carried.cell) {
        state_write(carried.cell, state->cell);
    }
    graph_close_repeat(call->graph);

    *state = read_states(carried);
    return outputs ? view_first_axis_at(state_read(outputs), sweep->time_axis) : NULL;
}

// Returns the last state, and sets *sequence to every step's output if the node wants that.
static State run_layer(const Layer *layer, const Cell *cell, bool is_backward, Tensor **sequence) {
    const Call *call = layer->call;
    Tensor *x = call->inputs[INPUT_X];
    int time_axis = is_batch_first(call);
    const Expr *length = x->shape.dims[time_axis];
    if (expr_is(length, 0)) {
        call_fail(call, "the sequence is empty");
    }
    Tensor *inputs = matrix_product(call, x, transposed_weights(layer, INPUT_W));
    Sweep sweep = {layer, cell, is_backward, inputs, time_axis, length};

    State state = {initial_state(layer, INPUT_HIDDEN)};
    state.cell = cell->has_cell_state ? initial_state(layer, INPUT_CELL) : NULL;
    bool is_short = expr_is_constant(length) && length->max <= MOST_STEPS_BETTER_UNROLLED;
    *sequence = is_short ? sweep_unrolled(&sweep, &state) : sweep_as_loop(&sweep, &state);
    // An item of length 0 ends with zeros and not its initial state, as in ONNX Runtime.
    const Expr *start = expr_integer(call->graph, 0);
    if (call_input(call, INPUT_HIDDEN)) {
        state.hidden = while_running(layer, start, state.hidden, NULL);
    }
    if (cell->has_cell_state && call_input(call, INPUT_CELL)) {
        state.cell = while_running(layer, start, state.cell, NULL);
    }
    return state;
}

static void lower_recurrent(Call *call, const Cell *cell) {
    enum {
        FORWARD,
        REVERSE,
        BIDIRECTIONAL
    };
    static const char *const DIRECTIONS[] = {"forward", "reverse", "bidirectional", NULL};
    Graph *graph = call->graph;
    int choice = choice_attribute(call, "direction", DIRECTIONS);
    int direction_count = choice == BIDIRECTIONAL ? 2 : 1;
    const Expr *directions = expr_integer(graph, direction_count);
    Tensor *x = ranked_input(call, INPUT_X, 3, 3);
    int64_t implied_units =
        fixed_size(call, ranked_input(call, INPUT_R, 3, 3)->shape.dims[2], "hidden_size");
    const Expr *units = expr_integer(graph, count_attribute(call, "hidden_size", implied_units));
    const Expr *gates = expr_times(units, cell->gate_count);
    shaped_input(call, INPUT_W, &SHAPE(directions, gates, x->shape.dims[2]));
    shaped_input(call, INPUT_R, &SHAPE(directions, gates, units));
    shaped_input(call, INPUT_PEEPHOLES, &SHAPE(directions, expr_times(units, 3)));
    const Activation *activations = read_activations(call, cell, direction_count);

    TensorList results[3] = {0};
    for (int direction = 0; direction < direction_count; direction++) {
        Layer layer = {
            .call = call,
            .direction = direction,
            .units = units,
            .state_shape = SHAPE(x->shape.dims[is_batch_first(call) ? 0 : 1], units),
            .activations = &activations[(size_t)direction * cell->activation_count],
            .bias = shaped_input(call, INPUT_BIAS, &SHAPE(directions, expr_times(gates, 2))),
        };
        layer.recurrence = transposed_weights(&layer, INPUT_R);
        Tensor *sequence;
        State last = run_layer(&layer, cell, choice == REVERSE || direction == 1, &sequence);
        LIST_PUSH(graph->work, results[0], sequence);
        LIST_PUSH(graph->work, results[1], last.hidden);
        LIST_PUSH(graph->work, results[2], last.cell);
    }
    for (int i = 0; i < 3; i++) {
        if (wants_output(call, i) && results[i].items[0]) {
            int direction_axis = (i == 0 ? 1 : 0) + is_batch_first(call);
            set_output(call, i, view_stack(call, results[i], direction_axis));
        }
    }
    check_lengths(call_input(call, INPUT_LENGTHS), x->shape.dims[is_batch_first(call) ? 1 : 0],
                  NULL);
}

static void lower_rnn(Call *call) {
    Cell cell = {.gate_count = 1, .activation_count = 1, .activations = {TANH}, .step = rnn_step};
    lower_recurrent(call, &cell);
}

static void lower_gru(Call *call) {
    Cell cell = {
        .gate_count = 3, .activation_count = 2, .activations = {SIGMOID, TANH}, .step = gru_step};
    lower_recurrent(call, &cell);
}

static void lower_lstm(Call *call) {
    Cell cell = {.gate_count = 4,
                 .activation_count = 3,
                 .activations = {SIGMOID, TANH, TANH},
                 .has_cell_state = true,
                 .step = lstm_step};
    lower_recurrent(call, &cell);
}

#define INPUTS "Float Float Float Float? integer? Float?"
#define ATTRIBUTES "activation_alpha activation_beta activations clip direction hidden_size layout"

static const Operator ROWS[] = {
    {"GRU", 7, lower_gru, INPUTS, ATTRIBUTES " linear_before_reset"},
    {"LSTM", 7, lower_lstm, INPUTS " Float? Float?", ATTRIBUTES " input_forget"},
    {"RNN", 7, lower_rnn, INPUTS, ATTRIBUTES},
};

const OperatorFamily RECURRENT_OPERATORS = {"Recurrent layers", ROWS, COUNT_OF(ROWS)};
