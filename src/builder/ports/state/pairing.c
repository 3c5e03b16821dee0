#include "builder/ports/state/pairing.h"

#include "base/element.h"
#include "builder/ir/state.h"
#include "builder/ports/inputs.h"
#include "builder/ports/port_types.h"
#include "builder/ports/state/generation.h"
#include "builder/ports/state/positions.h"

#include <string.h>

enum {
    DEFAULT_CONTEXT = 2048
};

// ---- Pairing by name ----

// As exporters name them: "past_key_values.0.key" gives "present.0.key", and "past_0" "present_0".
static const char *usual_output(Work *work, const NameList *outputs, const char *input) {
    static const char *const PASTS[] = {"past_key_values", "past"};
    for (size_t i = 0; i < COUNT_OF(PASTS); i++) {
        const char *at = strstr(input, PASTS[i]);
        const char *name =
            at ? work_format(work, "%.*spresent%s", (int)(at - input), input, at + strlen(PASTS[i]))
               : NULL;
        for (int k = 0; name && k < outputs->count; k++) {
            if (strcmp(outputs->items[k], name) == 0) {
                return outputs->items[k];
            }
        }
    }
    return NULL;
}

static void pair_inputs(Work *work, const OnnxModel *model, InputChoices *choices) {
    const thimble_state_options *options = choices->state;
    for (int i = 0; i < options->pair_count; i++) {
        find_input_choice(work, choices, options->pairs[i].input)->output =
            options->pairs[i].output;
    }
    const NameList outputs = onnx_output_names(work, model);
    Table taken = {work};
    for (int i = 0; i < choices->count; i++) {
        InputChoice *input = &choices->inputs[i];
        const char *name = input->port->name;
        if (!input->output && !input->pinned) {
            input->output = usual_output(work, &outputs, name);
        }
        if (!input->output) {
            continue;
        }
        if (input->pinned || input->pixels) {
            work_fail(work, THIMBLE_ERROR_ARGUMENT,
                      "input \"%s\" has a pinned value or a format, so it cannot be a state", name);
        }
        if (table_find(&taken, input->output, strlen(input->output))) {
            work_fail(
                work, THIMBLE_ERROR_ARGUMENT,
                "output \"%s\" is paired with two inputs; give each state an output of its own",
                input->output);
        }
        table_put(&taken, input->output, strlen(input->output), input);
    }
}

// A merged decoder has a branch for a run with no past. An empty past serves as well.
static void choose_cached_branch(Work *work, InputChoices *choices) {
    static const bool YES = true;
    for (int i = 0; i < choices->count; i++) {
        InputChoice *input = &choices->inputs[i];
        const thimble_port *port = input->port;
        if (strcmp(port->name, "use_cache_branch") == 0 && port->type == THIMBLE_BOOL &&
            !input->pinned) {
            thimble_tensor *value = WORK_NEW(work, thimble_tensor, 1);
            *value = (thimble_tensor){THIMBLE_BOOL, {port->shape.rank != 0, {1}}, .data = &YES};
            input->pinned = value;
        }
    }
}

// ---- What a trial import shows ----

typedef struct Trial {
    Work *work; // of the build, which outlasts the trial's graph
    Graph *graph;
    const OnnxModel *model;
    InputChoices *choices;
    Table lengths; // from how a length changes in a run to its number
} Trial;

// Two axes that merely broadcast, or are required to be equal, agree wherever all symbols do.
static bool changes_in_a_run(const Expr *before, const Expr *after) {
    static const int64_t SAMPLES[] = {61, 1000003};
    if (expr_is_constant(before) || expr_is_constant(after)) {
        return false;
    }
    SymbolValues symbols = graph_symbol_values(before->graph);
    bool changes = false;
    for (size_t i = 0; i < COUNT_OF(SAMPLES); i++) {
        for (int k = 0; k < symbols.count; k++) {
            symbols.values[k] = SAMPLES[i];
        }
        changes |= expr_evaluate(after, &symbols) != SAMPLES[i];
    }
    return changes;
}

// Lengths start at 0, so those that change in the same way are always equal.
static void describe_length(Trial *trial, StateChoice *state, const Expr *before,
                            const Expr *after) {
    Graph *graph = trial->graph;
    const Expr *growth = expr_subtract(after, before);
    const Expr *rule = expr_replace(after, before, expr_placeholder(graph, VALUE_INTEGER, 1));
    const StateChoice *twin = table_find(&trial->lengths, &rule->id, sizeof rule->id);
    state->length = twin ? twin->length : (int)trial->lengths.count;
    table_put(&trial->lengths, &rule->id, sizeof rule->id, state);
    state->counts_rows = expr_replace(growth, before, expr_integer(graph, 0)) == growth;
    state->least_growth = state->counts_rows && growth->min > 0 ? growth->min : 0;
}

static const StateChoice *describe_state(Trial *trial, const Tensor *past, const Tensor *present) {
    Work *work = trial->work;
    int64_t context = trial->choices->state->context;
    StateChoice *state = WORK_NEW(work, StateChoice, 1);
    *state = (StateChoice){{past->shape.rank}, NO_STATE_AXIS};
    for (int axis = 0; axis < past->shape.rank; axis++) {
        const Expr *before = past->shape.dims[axis];
        const Expr *after = present->shape.dims[axis];
        int64_t *size = &state->shape.dims[axis];
        if (!changes_in_a_run(before, after)) {
            *size = expr_is_constant(before) ? before->max : 1;
            *size = !expr_is_constant(before) && expr_is_constant(after) ? after->max : *size;
            continue;
        }
        if (state->axis != NO_STATE_AXIS || after->contents & HAS_REPEAT_INDEX) {
            graph_fail(trial->graph, THIMBLE_ERROR_UNSUPPORTED,
                       "\"%s\" cannot be a state: its size changes on two axes, or with the data",
                       past->name);
        }
        state->axis = axis;
        *size = context ? context : DEFAULT_CONTEXT;
        describe_length(trial, state, before, after);
    }
    return state;
}

// Axes of the same names in other inputs, such as the batch, then take the state's sizes.
static void make_state(Work *work, InputChoice *input, const StateChoice *state) {
    thimble_port *port = WORK_NEW(work, thimble_port, 1);
    *port = *input->port;
    port->type = input->model_type;
    if (state->axis != NO_STATE_AXIS) {
        port->dim_names[state->axis] = "";
    }
    input->port = port;
    input->shape = &state->shape;
    input->ranges.count = 0;
    input->state = state;
    input->source = SOURCE_STATE;
}

static void learn_from_pair(Trial *trial, InputChoice *input) {
    Graph *graph = trial->graph;
    const Tensor *past = tensor_named(&graph->inputs, input->port->name);
    Tensor *present = tensor_named(&graph->outputs, input->output);
    // A merged decoder gives an empty tensor for what it leaves as it is.
    if (tensor_original(present) == past || shape_element_count(graph, &present->shape)->max == 0) {
        return;
    }
    if (present->type != input->model_type || present->shape.rank != past->shape.rank) {
        graph_fail(graph, THIMBLE_ERROR_ARGUMENT,
                   "input \"%s\" is %s %s, so output \"%s\", which is %s %s, cannot follow it",
                   past->name, type_name(input->model_type), shape_to_string(graph, &past->shape),
                   present->name, type_name(present->type),
                   shape_to_string(graph, &present->shape));
    }
    make_state(trial->work, input, describe_state(trial, past, present));
}

static void run_trial(void *argument) {
    Trial *trial = argument;
    InputChoices *choices = trial->choices;
    trial->graph = graph_create(trial->lengths.work);
    lower_between_ports(trial->graph, trial->model, choices);
    for (int i = 0; i < choices->count; i++) {
        if (choices->inputs[i].output) {
            learn_from_pair(trial, &choices->inputs[i]);
        }
    }
}

static void learn_from_trial(Graph *graph, const OnnxModel *model, InputChoices *choices) {
    Work *work = graph->work;
    Work *own = work_create(NULL);
    if (!own) {
        work_fail(work, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    Trial trial = {work, NULL, model, choices, {own}};
    thimble_status status = work_run(own, run_trial, &trial, work_error(work));
    // The name is the model's, and so outlives the trial.
    graph->input_to_pin = trial.graph ? trial.graph->input_to_pin : NULL;
    work_destroy(own);
    work_check(work, status);
}

const InputChoices *settle_states(Graph *graph, const OnnxModel *model, const InputChoices *given,
                                  bool is_for_gpu) {
    if (!given->state) {
        return given;
    }
    Work *work = graph->work;
    InputChoices *choices = WORK_NEW(work, InputChoices, 1);
    *choices = *given;
    choices->is_for_gpu = is_for_gpu;
    choices->inputs = WORK_NEW(work, InputChoice, (size_t)given->count + 1); // and the sampling
    memcpy(choices->inputs, given->inputs, (size_t)given->count * sizeof *given->inputs);
    pair_inputs(work, model, choices);
    choose_cached_branch(work, choices);
    learn_from_trial(graph, model, choices);

    bool has_state = false;
    for (int i = 0; i < choices->count; i++) {
        has_state |= choices->inputs[i].source == SOURCE_STATE;
    }
    if (!has_state) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the model has no \"past\" input that a \"present\" output changes; export it "
                  "with its cache, or name an input and its output with `state`");
    }
    choose_supplied_inputs(choices);
    if (choices->state->generates) {
        choose_generation_inputs(work, choices);
    }
    return choices;
}
