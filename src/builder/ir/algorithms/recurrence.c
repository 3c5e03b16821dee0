#include "builder/ir/algorithms/recurrence.h"

#include <math.h>

static double recurrence_steps(const Value *arguments) {
    double steps = gate_count((RecurrentCell)arguments[RECURRENCE_CELL].integer);
    for (int i = RECURRENCE_STEPS; i <= RECURRENCE_UNITS; i++) {
        steps *= (double)arguments[i].integer;
    }
    return steps * (double)arguments[RECURRENCE_UNITS].integer;
}

// One item of the batch in one direction.
typedef struct SequenceItem {
    const HostElements *inputs;
    const Value *arguments;
    int64_t direction;
    int64_t units;
    int gates;
    int64_t first_sum; // of this step
    double *hidden;
    double *cell;
    double *reset; // the hidden state after a GRU's reset gate
    double *next;
} SequenceItem;

static double input_at(const SequenceItem *item, int input, int64_t at) {
    const HostElements *elements = &item->inputs[input];
    return elements->data ? value_load(elements->type, elements->data, at).real : 0;
}

static double activate(const SequenceItem *item, int which, double x) {
    Operation op = (Operation)item->arguments[RECURRENCE_ACTIVATION + which].integer;
    return op == OP_SIGMOID ? 1 / (1 + exp(-x)) : op == OP_TANH ? tanh(x) : x < 0 ? 0 : x;
}

static double product(const SequenceItem *item, int gate, int64_t unit, const double *state) {
    int64_t row = (item->direction * item->gates + gate) * item->units + unit;
    double sum = 0;
    for (int64_t k = 0; k < item->units; k++) {
        sum += input_at(item, RECURRENCE_WEIGHTS, row * item->units + k) * state[k];
    }
    return sum;
}

static double given_sum(const SequenceItem *item, int gate, int64_t unit) {
    return input_at(item, RECURRENCE_SUMS, item->first_sum + gate * item->units + unit);
}

static double open_gate(const SequenceItem *item, int activation, int gate, int64_t unit) {
    return activate(item, activation,
                    given_sum(item, gate, unit) + product(item, gate, unit, item->hidden));
}

static double next_hidden(const SequenceItem *item, RecurrentCell cell, int64_t unit) {
    double first = open_gate(item, 0, 0, unit);
    if (cell == CELL_RNN) {
        return first;
    }
    double second = open_gate(item, 0, 1, unit);
    if (cell == CELL_LSTM) {
        item->cell[unit] =
            open_gate(item, 0, 2, unit) * item->cell[unit] + first * open_gate(item, 1, 3, unit);
        return second * activate(item, 2, item->cell[unit]);
    }
    double bias = input_at(item, RECURRENCE_BIAS, item->direction * item->units + unit);
    double memory = cell == CELL_GRU ? product(item, 2, unit, item->reset)
                                     : second * (product(item, 2, unit, item->hidden) + bias);
    return (1 - first) * activate(item, 1, given_sum(item, 2, unit) + memory) +
           first * item->hidden[unit];
}

static void take_step(const SequenceItem *item, RecurrentCell cell) {
    for (int64_t unit = 0; unit < item->units && cell == CELL_GRU; unit++) {
        item->reset[unit] = open_gate(item, 0, 1, unit) * item->hidden[unit];
    }
    for (int64_t unit = 0; unit < item->units; unit++) {
        item->next[unit] = next_hidden(item, cell, unit);
    }
    for (int64_t unit = 0; unit < item->units; unit++) {
        item->hidden[unit] = item->next[unit];
    }
}

// NULL stores zeros.
static void store_row(const HostElements *to, int64_t row, const double *values, int64_t units) {
    for (int64_t unit = 0; unit < units; unit++) {
        value_store(to->type, to->data, row * units + unit,
                    (Value){.real = values ? values[unit] : 0});
    }
}

static void interpret_recurrence(Work *work, const HostElements *inputs,
                                 const HostElements *outputs, const Value *arguments) {
    RecurrentCell cell = (RecurrentCell)arguments[RECURRENCE_CELL].integer;
    int64_t steps = arguments[RECURRENCE_STEPS].integer;
    int64_t batch = arguments[RECURRENCE_BATCH].integer;
    int64_t directions = arguments[RECURRENCE_DIRECTIONS].integer;
    int64_t units = arguments[RECURRENCE_UNITS].integer;
    const HostElements *lengths = &inputs[RECURRENCE_LENGTHS];
    double *room = work_borrow(work, 4 * (size_t)units * sizeof *room);
    for (int64_t row = 0; row < directions * batch; row++) {
        SequenceItem item = {inputs,       arguments,        row / batch,
                             units,        gate_count(cell), .hidden = room,
                             room + units, room + 2 * units, room + 3 * units};
        int64_t length =
            lengths->data ? value_load(lengths->type, lengths->data, row % batch).integer : steps;
        for (int64_t unit = 0; unit < units; unit++) {
            item.hidden[unit] = input_at(&item, RECURRENCE_HIDDEN, row * units + unit);
            item.cell[unit] = input_at(&item, RECURRENCE_CELL_STATE, row * units + unit);
        }
        bool is_backward = item.direction || arguments[RECURRENCE_IS_REVERSED].integer;
        for (int64_t step = 0; step < steps; step++) {
            int64_t time = is_backward ? steps - 1 - step : step;
            item.first_sum =
                ((time * batch + row % batch) * directions + item.direction) * item.gates * units;
            if (time < length) {
                take_step(&item, cell);
            }
            store_row(&outputs[0], time * directions * batch + row,
                      time < length ? item.hidden : NULL, units);
        }
        bool is_empty = lengths->data && length <= 0;
        store_row(&outputs[1], row, is_empty ? NULL : item.hidden, units);
        store_row(&outputs[2], row, is_empty ? NULL : item.cell, units);
    }
    work_give_back(work, room);
}

static const Algorithm RECURRENCE = {ALGORITHM_RECURRENCE, "recurrence", interpret_recurrence,
                                     recurrence_steps};

void graph_recurrence(const Recurrence *recurrence, Tensor **results) {
    const Tensor *weights = recurrence->inputs[RECURRENCE_WEIGHTS];
    Graph *graph = weights->graph;
    const Expr *steps = recurrence->inputs[RECURRENCE_SUMS]->shape.dims[0];
    const Expr *batch = recurrence->inputs[RECURRENCE_SUMS]->shape.dims[1];
    const Expr *directions = weights->shape.dims[0];
    const Expr *units = weights->shape.dims[2];
    const Shape state = {3, {directions, batch, units}};
    AlgorithmCall call = {
        &RECURRENCE,
        RECURRENCE_INPUTS,
        .output_count = 3,
        {graph_tensor(graph, THIMBLE_FLOAT32, &(Shape){4, {steps, directions, batch, units}}),
         graph_tensor(graph, THIMBLE_FLOAT32, &state),
         graph_tensor(graph, THIMBLE_FLOAT32, &state)},
        RECURRENCE_ARGUMENTS,
        {[RECURRENCE_STEPS] = steps,
         [RECURRENCE_BATCH] = batch,
         [RECURRENCE_DIRECTIONS] = directions,
         [RECURRENCE_UNITS] = units,
         [RECURRENCE_CELL] = expr_integer(graph, recurrence->cell),
         [RECURRENCE_IS_REVERSED] = expr_integer(graph, recurrence->is_reversed)}};
    for (int i = 0; i < 3; i++) {
        call.arguments[RECURRENCE_ACTIVATION + i] = expr_integer(graph, recurrence->activations[i]);
    }
    for (int i = 0; i < RECURRENCE_INPUTS; i++) {
        Tensor *input = recurrence->inputs[i];
        bool is_kept = !input || i == RECURRENCE_WEIGHTS; // each target packs those
        call.inputs[i] = is_kept ? input : tensor_as(input, arithmetic_type(input->type));
    }
    graph_algorithm(&call);
    for (int i = 0; i < 3; i++) {
        results[i] = tensor_as(call.outputs[i], weights->type);
    }
}
