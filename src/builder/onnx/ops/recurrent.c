// RNN, GRU and LSTM. The usual layers are one matrix product for the inputs of all steps, and then
// one kernel. The others go step by step.
#include "builder/onnx/ops/recurrent.h"

#include "base/text.h"
#include "builder/ir/algorithms/recurrence.h"

// ---- Activations ----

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

static Activation *read_activations(const Recurrent *recurrent) {
    const Call *call = recurrent->call;
    int count = recurrent->activation_count * recurrent->direction_count;
    const OnnxAttribute *names = find_attribute(call, "activations", ATTRIBUTE_STRINGS);
    if (names && names->strings.count < count) {
        require_count(call, names->strings.count, count, "activations");
    }
    Activation *activations = WORK_NEW(call->graph->work, Activation, count);
    int alphas_taken = 0;
    int betas_taken = 0;
    for (int i = 0; i < count; i++) {
        bool is_gate = recurrent->cell != CELL_RNN && i % recurrent->activation_count == 0;
        activations[i] = names ? activation_named(call, names->strings.items[i])
                               : ACTIVATIONS[is_gate ? SIGMOID : TANH];
        if (activations[i].parameter_count >= 1) {
            take_parameter(call, "activation_alpha", &alphas_taken, &activations[i].alpha);
        }
        if (activations[i].parameter_count == 2) {
            take_parameter(call, "activation_beta", &betas_taken, &activations[i].beta);
        }
    }
    return activations;
}

// ---- As one kernel ----

// One thread or multiprocessor takes an item through its steps. Beyond these sizes a GEMM for each
// step is faster, since the whole device shares it.
static bool is_small(const Recurrent *recurrent) {
    const double most_weights = 0x1p18;
    const double most_products = 0x1p23;
    double units = (double)recurrent->units->max;
    double weights = gate_count(recurrent->cell) * units * units;
    // With no profile, the size of a dynamic batch is only a guess.
    const Expr *batch = recurrent->batch;
    int64_t items = batch->max < MAX_DIMENSION ? expr_typical(batch) : 1;
    return weights <= most_weights && weights * (double)items <= most_products;
}

// Returns false unless the kernel has them.
static bool name_activations(const Recurrent *recurrent, Operation *operations) {
    static const Operation OPERATIONS[] = {
        [RELU] = OP_MAX, [TANH] = OP_TANH, [SIGMOID] = OP_SIGMOID};
    int count = recurrent->activation_count;
    for (int i = 0; i < count * recurrent->direction_count; i++) {
        ActivationKind kind = recurrent->activations[i].kind;
        if (kind > SIGMOID || kind != recurrent->activations[i % count].kind) {
            return false;
        }
        operations[i % count] = OPERATIONS[kind];
    }
    return true;
}

// A single step is better as a product and maps, which fuse with their neighbours.
static bool suits_kernel(const Recurrent *recurrent) {
    const Call *call = recurrent->call;
    const Tensor *weights = call->inputs[INPUT_R];
    return recurrent->steps->max > 1 && recurrent->batch->max > 0 && is_small(recurrent) &&
           weights->is_constant && weights->type != THIMBLE_FLOAT64 &&
           !call_input(call, INPUT_PEEPHOLES) && !find_attribute(call, "clip", ATTRIBUTE_FLOAT) &&
           !flag_attribute(call, "input_forget", false);
}

// From layout 1 to layout 0, or for a state back too.
static Tensor *in_other_layout(const Call *call, Tensor *x) {
    return x && is_batch_first(call) ? view_transpose(x, (int[]){1, 0, 2}) : x;
}

// Both directions' in one product, with every bias that no gate comes between.
static Tensor *input_sums(const Recurrent *recurrent) {
    const Call *call = recurrent->call;
    Tensor *w = call->inputs[INPUT_W];
    const Expr *width = w->shape.dims[1];
    const Expr *columns = expr_times(width, recurrent->direction_count);
    Tensor *rows = view_reshape(w, &SHAPE(columns, w->shape.dims[2]));
    Tensor *sums = matrix_product(call, in_other_layout(call, call->inputs[INPUT_X]),
                                  view_transpose(rows, (int[]){1, 0}));
    Tensor *bias = call_input(call, INPUT_BIAS);
    if (!bias) {
        return sums;
    }
    const Expr *direction = expr_floor_divide(expr_index(0, columns), width);
    const Expr *unit = expr_modulo(expr_index(0, columns), width);
    const Expr *joined =
        recurrent->cell == CELL_GRU_RESET_LAST ? expr_times(recurrent->units, 2) : width;
    const Expr *second =
        expr_load_if(bias, EXPRS(direction, expr_add(unit, width)), expr_less(unit, joined));
    Tensor *both = graph_map(call->graph, THIMBLE_FLOAT32, &SHAPE(columns),
                             expr_add(LOAD(bias, direction, unit), second));
    return graph_map(call->graph, THIMBLE_FLOAT32, &sums->shape,
                     expr_add(load_in_place(sums), load_broadcast(both, &sums->shape)));
}

// Returns false if the layer has to go step by step.
static bool recur_in_one_kernel(const Recurrent *recurrent, Tensor **results) {
    const Call *call = recurrent->call;
    Recurrence recurrence = {recurrent->cell, recurrent->is_reversed};
    if (!suits_kernel(recurrent) || !name_activations(recurrent, recurrence.activations)) {
        return false;
    }
    Tensor **inputs = recurrence.inputs;
    inputs[RECURRENCE_SUMS] = input_sums(recurrent);
    inputs[RECURRENCE_WEIGHTS] = call->inputs[INPUT_R];
    if (recurrent->cell == CELL_GRU_RESET_LAST && call_input(call, INPUT_BIAS)) {
        inputs[RECURRENCE_BIAS] = view_slice(call->inputs[INPUT_BIAS], 1,
                                             expr_times(recurrent->units, 5), recurrent->units);
    }
    inputs[RECURRENCE_LENGTHS] = call_input(call, INPUT_LENGTHS);
    inputs[RECURRENCE_HIDDEN] = in_other_layout(call, call_input(call, INPUT_HIDDEN));
    inputs[RECURRENCE_CELL_STATE] = in_other_layout(call, call_input(call, INPUT_CELL));
    graph_recurrence(&recurrence, results);
    results[0] =
        is_batch_first(call) ? view_transpose(results[0], (int[]){2, 0, 1, 3}) : results[0];
    results[1] = in_other_layout(call, results[1]);
    results[2] = recurrent->cell == CELL_LSTM ? in_other_layout(call, results[2]) : NULL;
    return true;
}

// ---- The operators ----

static void require_shapes(const Recurrent *recurrent) {
    const Call *call = recurrent->call;
    const Expr *directions = expr_integer(call->graph, recurrent->direction_count);
    const Expr *units = recurrent->units;
    const Expr *gates = expr_times(units, gate_count(recurrent->cell));
    Shape state = is_batch_first(call) ? SHAPE(recurrent->batch, directions, units)
                                       : SHAPE(directions, recurrent->batch, units);
    shaped_input(call, INPUT_W, &SHAPE(directions, gates, call->inputs[INPUT_X]->shape.dims[2]));
    shaped_input(call, INPUT_R, &SHAPE(directions, gates, units));
    shaped_input(call, INPUT_BIAS, &SHAPE(directions, expr_times(gates, 2)));
    shaped_input(call, INPUT_LENGTHS, &SHAPE(recurrent->batch));
    shaped_input(call, INPUT_HIDDEN, &state);
    shaped_input(call, INPUT_CELL, &state);
    shaped_input(call, INPUT_PEEPHOLES, &SHAPE(directions, expr_times(units, 3)));
}

// The states are zeros, as those of an item whose length is 0 are.
static void recur_for_no_steps(const Recurrent *recurrent, Tensor **results) {
    const Call *call = recurrent->call;
    thimble_type type = call->inputs[INPUT_X]->type;
    Shape state = SHAPE(expr_integer(call->graph, recurrent->direction_count), recurrent->batch,
                        recurrent->units);
    Shape sequence = stacked_shape(call, recurrent->steps, &state);
    results[0] = map_filled(call->graph, type, &sequence, 0);
    results[0] =
        is_batch_first(call) ? view_transpose(results[0], (int[]){2, 0, 1, 3}) : results[0];
    results[1] = in_other_layout(call, map_filled(call->graph, type, &state, 0));
    results[2] = recurrent->cell == CELL_LSTM ? results[1] : NULL;
}

static void lower_recurrent(Call *call, RecurrentCell cell, int activation_count) {
    enum {
        FORWARD,
        REVERSE,
        BIDIRECTIONAL
    };
    static const char *const DIRECTIONS[] = {"forward", "reverse", "bidirectional", NULL};
    int choice = choice_attribute(call, "direction", DIRECTIONS);
    const Tensor *x = ranked_input(call, INPUT_X, 3, 3);
    int64_t implied_units =
        fixed_size(call, ranked_input(call, INPUT_R, 3, 3)->shape.dims[2], "hidden_size");
    Recurrent recurrent = {
        .call = call,
        .cell = cell,
        .direction_count = choice == BIDIRECTIONAL ? 2 : 1,
        .is_reversed = choice == REVERSE,
        .units = expr_integer(call->graph, count_attribute(call, "hidden_size", implied_units)),
        .steps = x->shape.dims[is_batch_first(call)],
        .batch = x->shape.dims[!is_batch_first(call)],
        .activation_count = activation_count,
    };
    require_shapes(&recurrent);
    recurrent.activations = read_activations(&recurrent);
    Tensor *results[3] = {0};
    if (expr_is(recurrent.steps, 0)) {
        recur_for_no_steps(&recurrent, results);
    } else if (!recur_in_one_kernel(&recurrent, results)) {
        recur_step_by_step(&recurrent, results);
    }
    for (int i = 0; i < 3; i++) {
        if (results[i]) {
            set_output(call, i, results[i]);
        }
    }
    check_lengths(call_input(call, INPUT_LENGTHS), recurrent.steps, NULL);
}

static void lower_rnn(Call *call) {
    lower_recurrent(call, CELL_RNN, 1);
}

static void lower_gru(Call *call) {
    bool resets_last = flag_attribute(call, "linear_before_reset", false);
    lower_recurrent(call, resets_last ? CELL_GRU_RESET_LAST : CELL_GRU, 2);
}

static void lower_lstm(Call *call) {
    lower_recurrent(call, CELL_LSTM, 3);
}

#define INPUTS "Float Float Float Float? integer? Float?"
#define ATTRIBUTES "activation_alpha activation_beta activations clip direction hidden_size layout"

static const Operator ROWS[] = {
    {"GRU", 7, lower_gru, INPUTS, ATTRIBUTES " linear_before_reset"},
    {"LSTM", 7, lower_lstm, INPUTS " Float? Float?", ATTRIBUTES " input_forget"},
    {"RNN", 7, lower_rnn, INPUTS, ATTRIBUTES},
};

const OperatorFamily RECURRENT_OPERATORS = {"Recurrent layers", ROWS, COUNT_OF(ROWS)};
