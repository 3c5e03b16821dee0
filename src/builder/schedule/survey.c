#include "builder/schedule/survey.h"

#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/plan/in_place.h"

// Streaming is taken to be slower than it is from a warm page cache, which a small board may lack.
static const Rates CPU_RATES = {.launch = 10e-6,
                                .copy = 10e-6,
                                .products_per_second = 80e9,
                                .reread_bytes_per_second = 15e9,
                                .stream_bytes_per_second = 2e9};
static const Rates CUDA_RATES = {.launch = 2.5e-6,
                                 .copy = 1.3e-6,
                                 .products_per_second = 50e12,
                                 .reread_bytes_per_second = 1e12,
                                 .stream_bytes_per_second = 2e9};

// How much longer a node takes when it saves scratch.
static const double SAVING_COST = 0.5;

int64_t budgeted_bytes(const Tensor *tensor) {
    int64_t bytes = budgeted_size(tensor_most_bytes(tensor));
    bytes = bytes < 0 || bytes > UNBOUNDED_BYTES ? UNBOUNDED_BYTES : bytes;
    return (bytes + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
}

TensorSpan *find_spans(Graph *graph, const NodeList *nodes) {
    TensorSpan *spans = WORK_NEW(graph->work, TensorSpan, (size_t)graph->tensor_count);
    for (int i = nodes->count - 1; i >= 0; i--) {
        const Node *node = nodes->items[i];
        for (int k = 0; k < node->output_count; k++) {
            const Tensor *output = tensor_storage(node->outputs[k]);
            TensorSpan *span = &spans[output->id];
            span->bytes = tensor_is_in_arena(output) ? budgeted_bytes(output) : 0;
            span->first_writer = i;
            span->last_reader = span->last_reader > i ? span->last_reader : i;
        }
        TensorList inputs = node_inputs(node);
        for (int k = 0; k < inputs.count; k++) {
            TensorSpan *span = &spans[inputs.items[k]->id];
            span->is_read = true;
            span->last_reader = span->last_reader > i ? span->last_reader : i;
        }
    }
    return spans;
}

static void add_up_live_bytes(Survey *survey, int tensor_count) {
    Graph *graph = survey->graph;
    int64_t *freed = WORK_NEW(graph->work, int64_t, (size_t)graph->nodes.count);
    for (int id = 0; id < tensor_count; id++) {
        const TensorSpan *span = &survey->spans[id];
        if (span->bytes > 0) {
            survey->nodes[span->first_writer].live_bytes += span->bytes;
            freed[span->last_reader] += span->bytes;
        }
    }
    Tensor *const *overwritten = find_overwritten_inputs(graph);
    int64_t carried = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        NodeCosts *costs = &survey->nodes[i];
        costs->carried_bytes = carried;
        costs->live_bytes += carried;
        carried = costs->live_bytes - freed[i];
        const Tensor *taken = overwritten[graph->nodes.items[i]->outputs[0]->id];
        costs->live_bytes -= taken ? survey->spans[taken->id].bytes : 0;
    }
}

int64_t *live_bytes_at_nodes(Graph *graph, int64_t *peak) {
    Survey survey = {.graph = graph,
                     .spans = find_spans(graph, &graph->nodes),
                     .nodes = WORK_NEW(graph->work, NodeCosts, (size_t)graph->nodes.count)};
    add_up_live_bytes(&survey, graph->tensor_count);
    int64_t *bytes = WORK_NEW(graph->work, int64_t, (size_t)graph->nodes.count);
    *peak = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        bytes[i] = survey.nodes[i].live_bytes;
        *peak = bytes[i] > *peak ? bytes[i] : *peak;
    }
    return bytes;
}

bool order_follows_tensors(const Graph *graph) {
    for (int i = 0; i < graph->symbols.count; i++) {
        if (graph->symbols.items[i].is_repeat_index) {
            return false;
        }
    }
    return graph->states.count == 0;
}

void set_scratch_level(Node *node, int level) {
    node->saves_scratch = level > 0;
    node->band_thrift = level;
}

static double points_of(const Node *node) {
    double points = 0;
    for (int i = 0; node->group && i < node->group->members.count; i++) {
        points += points_of(node->group->members.items[i]);
    }
    Node product = node_as_product(node);
    return node->group ? points : (double)budgeted_size(node_extent_product(&product, ~0U));
}

typedef struct Surveyor {
    const Rates *rates;
    const EngineRequest *request;
    Target *target;
    int threads;
} Surveyor;

// Adds one of the nodes that the target lowers in the place of a graph's node.
static void add_launches(const Surveyor *surveyor, const Node *node, NodeCosts *costs) {
    Work *work = node->outputs[0]->graph->work;
    NodeNeeds needs =
        measure_node(surveyor->target, node, surveyor->threads, &node->outputs[0]->graph->budgeted);
    for (int i = 0; i < needs.weights.count; i++) {
        LIST_PUSH(work, costs->weights, needs.weights.items[i]);
        costs->weight_bytes += budgeted_bytes(needs.weights.items[i]);
    }
    double seconds = needs.launches * surveyor->rates->launch +
                     points_of(node) / surveyor->rates->products_per_second;
    costs->launches += needs.launches;
    costs->seconds += seconds;

    Node saving = *node;
    set_scratch_level(&saving, 1);
    int64_t least = surveyor->target->device == THIMBLE_DEVICE_CPU
                        ? measure_node(surveyor->target, &saving, surveyor->threads,
                                       &node->outputs[0]->graph->budgeted)
                              .scratch_bytes
                        : needs.scratch_bytes;
    for (int level = 0; level < SCRATCH_LEVELS; level++) {
        Scratch *scratch = &costs->scratch[level];
        int64_t bytes = level > 0 ? least : needs.scratch_bytes;
        scratch->bytes = bytes > scratch->bytes ? bytes : scratch->bytes;
        scratch->extra_seconds += bytes < needs.scratch_bytes ? SAVING_COST * seconds : 0;
    }
}

// The most that any target takes.
static BandCosts band_costs(const EngineRequest *request, const Node *group, int level) {
    Node thrifty = *group;
    set_scratch_level(&thrifty, level);
    BandCosts most = {0};
    for (int i = 0; i < request->target_count; i++) {
        if (!target_fuses(request->targets[i], group)) {
            BandCosts costs = group_band_costs(&thrifty, request->targets[i],
                                               &thrifty.outputs[0]->graph->budgeted);
            most = costs.bytes > most.bytes ? costs : most;
        }
    }
    return most;
}

static NodeCosts measure_costs(const Surveyor *surveyor, const Node *node) {
    NodeCosts costs = {0};
    if (node->group && !target_fuses(surveyor->target, node)) {
        for (int i = 0; i < node->group->members.count; i++) {
            add_launches(surveyor, node->group->members.items[i], &costs);
        }
    } else {
        add_launches(surveyor, node, &costs);
    }
    int64_t plain_rounds = 0;
    for (int level = 0; node->group && level < SCRATCH_LEVELS; level++) {
        BandCosts bands = band_costs(surveyor->request, node, level);
        plain_rounds = level == 0 ? bands.rounds : plain_rounds;
        costs.scratch[level].bytes += bands.bytes;
        costs.scratch[level].extra_seconds +=
            (double)(bands.rounds - plain_rounds) * costs.launches * surveyor->rates->launch;
    }
    return costs;
}

Survey survey_graph(Graph *graph, const EngineRequest *request, Target *target, int threads) {
    int tensor_count = graph->tensor_count;
    bool is_cpu = target->device == THIMBLE_DEVICE_CPU;
    Survey survey = {.graph = graph,
                     .rates = is_cpu ? CPU_RATES : CUDA_RATES,
                     .wants_linear_rows = is_cpu,
                     .joins_launches = !is_cpu,
                     .scratch_levels = 2,
                     .spans = find_spans(graph, &graph->nodes),
                     .nodes = WORK_NEW(graph->work, NodeCosts, (size_t)graph->nodes.count)};
    const Surveyor surveyor = {&survey.rates, request, target, threads};
    Table counted = {graph->work};
    for (int i = 0; i < graph->nodes.count; i++) {
        survey.nodes[i] = measure_costs(&surveyor, graph->nodes.items[i]);
        survey.scratch_levels =
            graph->nodes.items[i]->group ? SCRATCH_LEVELS : survey.scratch_levels;
        survey.seconds += survey.nodes[i].seconds;
        const TensorList *weights = &survey.nodes[i].weights;
        for (int k = 0; k < weights->count; k++) {
            Tensor *weight = weights->items[k];
            if (!table_find(&counted, &weight->id, sizeof weight->id)) {
                table_put(&counted, &weight->id, sizeof weight->id, weight);
                LIST_PUSH(graph->work, survey.weights, weight);
                survey.weight_bytes += budgeted_bytes(weight);
            }
        }
    }
    add_up_live_bytes(&survey, tensor_count);
    return survey;
}
