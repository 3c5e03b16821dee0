#include "builder/stages/pass_order.h"

#include "builder/ir/print.h"
#include "builder/ir/verify.h"
#include "builder/passes/quantize/quantization.h"
#include "builder/schedule/layouts/layouts.h"

#include <stdlib.h>

typedef struct NamedPass {
    const char *name;
    Pass *run;
} NamedPass;

static const NamedPass PASSES[] = {
    {"read_quantized_weights", read_quantized_weights},
    {"tie_tables", tie_tables},
    {"settle_checks", settle_checks},
    {"drop_operand_casts", drop_operand_casts},
    {"mark_exact_convs", mark_exact_convs},
    {"keep_bytes", keep_bytes},
    {"multiply_bytes", multiply_bytes},
    {"shape_reductions", shape_reductions},
    {"join_in_outputs", join_in_outputs},
    {"inline_views", inline_views},
    {"share_equal_maps", share_equal_maps},
    {"hoist_scales", hoist_scales},
    {"fuse_epilogues", fuse_epilogues},
    {"keep_fp32", keep_fp32},
    {"quantize", quantize},
    {"fold_channel_scales", fold_channel_scales},
    {"fold_byte_epilogues", fold_byte_epilogues},
    {"merge_matmuls", merge_matmuls},
    {"keep_merged_plain", keep_merged_plain},
    {"unfold_patches", unfold_patches},
    {"choose_layouts", choose_layouts},
    {"choose_precision", choose_precision},
    {"choose_state_types", choose_state_types},
    {"connect_operands", connect_operands},
    {"fuse_maps", fuse_maps},
    {"merge_reductions", merge_reductions},
    {"merge_quantizers", merge_quantizers},
    {"silu_by_tanh", silu_by_tanh},
    {"absorb_input_maps", absorb_input_maps},
};

static void log_nodes(const Graph *graph) {
    for (int i = 0; i < graph->nodes.count; i++) {
        log_message(work_logger(graph->work), THIMBLE_LOG_VERBOSE, "%s",
                    node_to_string(graph->nodes.items[i]));
    }
}

static void run_pass(const NamedPass *pass, Graph *graph, const Target *target) {
    pass->run(graph, target);
    remove_dead_nodes(graph, target);
    verify_graph_in_tests(graph, pass->name);
}

void run_passes_before_quantizing(Graph *graph, const Target *target) {
    remove_dead_nodes(graph, target);
    for (size_t i = 0; PASSES[i].run != quantize; i++) {
        run_pass(&PASSES[i], graph, target);
    }
}

void run_passes(Graph *graph, const Target *target) {
    remove_dead_nodes(graph, target);
    verify_graph(graph, "import");
    graph->epilogues_work_in_place = target->epilogues_work_in_place;
    for (size_t i = 0; i < COUNT_OF(PASSES); i++) {
        run_pass(&PASSES[i], graph, target);
        log_message(work_logger(graph->work), THIMBLE_LOG_VERBOSE, "%s leaves %d nodes",
                    PASSES[i].name, graph->nodes.count);
        work_report(graph->work, "optimizing", (int64_t)i + 1, COUNT_OF(PASSES));
    }
    verify_graph(graph, "fusion");
    if (getenv("THIMBLE_LOG_GRAPH")) {
        log_nodes(graph);
    }
}
