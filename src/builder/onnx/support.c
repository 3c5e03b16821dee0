// Finds every operator that a model uses and Thimble lacks, so that one message can list them all.
#include "builder/onnx/operators.h"

#include <inttypes.h>
#include <string.h>

enum {
    NODES_NAMED = 3 // for each operator; the rest are counted
};

typedef struct Missing {
    const char *description;
    NameList nodes;
} Missing;

typedef struct SupportSurvey {
    const OnnxModel *model;
    Work *work;
    LIST(Missing *) missing;
    Table missing_by_description;
    LIST(const OnnxFunction *) called;
    Table is_called;
    bool has_other_plugins;
} SupportSurvey;

static const char *describe(Work *work, const OnnxNode *node, int64_t opset) {
    if (strcmp(node->domain, "com.microsoft.nchwc") == 0) {
        return "com.microsoft.nchwc, which ONNX Runtime makes for one processor (use the model "
               "that it was given, or save that at the level ORT_ENABLE_EXTENDED)";
    }
    if (node->domain[0]) {
        return operator_name(work, node);
    }
    if (find_operator(node->op_type, NEWEST_OPSET)) {
        return work_format(work, "%s at opset %" PRId64, node->op_type, opset);
    }
    return node->op_type;
}

static void note_missing(SupportSurvey *survey, const OnnxNode *node, int64_t opset) {
    const char *description = describe(survey->work, node, opset);
    size_t length = strlen(description);
    Missing *missing = table_find(&survey->missing_by_description, description, length);
    if (!missing) {
        missing = WORK_NEW(survey->work, Missing, 1);
        missing->description = description;
        table_put(&survey->missing_by_description, description, length, missing);
        LIST_PUSH(survey->work, survey->missing, missing);
    }
    LIST_PUSH(survey->work, missing->nodes, node->name);
}

static void note_call(SupportSurvey *survey, const OnnxFunction *function) {
    uintptr_t key = (uintptr_t)function;
    if (!table_find(&survey->is_called, &key, sizeof key)) {
        table_put(&survey->is_called, &key, sizeof key, survey);
        LIST_PUSH(survey->work, survey->called, function);
    }
}

static void survey_graph(SupportSurvey *survey, const OnnxGraph *graph, int64_t opset);

static void survey_node(SupportSurvey *survey, const OnnxNode *node, int64_t graph_opset) {
    int64_t opset = node->opset ? node->opset : graph_opset;
    if (opset > NEWEST_OPSET) {
        work_fail(survey->work, THIMBLE_ERROR_UNSUPPORTED,
                  "%s uses opset %" PRId64 ", and this version of Thimble knows those up to %d; "
                  "export it with an older opset",
                  survey->model->reader.source->name, opset, NEWEST_OPSET);
    }
    if (find_plugin(survey->model, survey->work, node)) {
        survey->has_other_plugins |= node->plugin != NULL;
        return;
    }
    const OnnxFunction *function = find_function(survey->model, survey->work, node);
    if (function) {
        note_call(survey, function);
    } else if (!find_operator(operator_name(survey->work, node), opset)) {
        if (find_registered_plugin(survey->work, node)) {
            survey->has_other_plugins = true;
        } else {
            note_missing(survey, node, opset);
        }
    }
    for (int k = 0; k < node->attributes.count; k++) {
        if (node->attributes.items[k].graph) {
            survey_graph(survey, node->attributes.items[k].graph, graph_opset);
        }
    }
}

static void survey_graph(SupportSurvey *survey, const OnnxGraph *graph, int64_t opset) {
    for (int i = 0; i < graph->nodes.count; i++) {
        survey_node(survey, graph->nodes.items[i], opset);
    }
}

static void append_missing(Text *text, const Missing *missing) {
    int count = missing->nodes.count;
    text_append(text, "\n  %s: %s", missing->description, count == 1 ? "node" : "nodes");
    for (int i = 0; i < count && i < NODES_NAMED; i++) {
        text_append(text, "%s \"%s\"", i > 0 ? "," : "", missing->nodes.items[i]);
    }
    if (count > NODES_NAMED) {
        text_append(text, " and %d more", count - NODES_NAMED);
    }
}

static SupportSurvey survey_model(Work *work, const OnnxModel *model, const OnnxGraph *graph) {
    SupportSurvey survey = {model, work, .missing_by_description = {work}, .is_called = {work}};
    survey_graph(&survey, graph, model->opset);
    for (int i = 0; i < survey.called.count; i++) {
        const OnnxFunction *function = survey.called.items[i];
        survey_graph(&survey, &function->body, function->opset ? function->opset : model->opset);
    }
    return survey;
}

bool onnx_has_other_plugins(Work *work, const OnnxModel *model) {
    return survey_model(work, model, &model->graph).has_other_plugins;
}

static void require_supported(Work *work, const OnnxModel *model, const OnnxGraph *graph) {
    const SupportSurvey survey = survey_model(work, model, graph);
    if (survey.missing.count == 0) {
        return;
    }
    Text list = {work};
    for (int i = 0; i < survey.missing.count; i++) {
        append_missing(&list, survey.missing.items[i]);
    }
    work_fail(work, THIMBLE_ERROR_UNSUPPORTED,
              "%s uses operators that are not supported; export it with those of "
              "docs/operators.md, at an opset from %d to %d, add them with `plugins`, or cut these "
              "nodes out:%s",
              model->reader.source->name, OLDEST_OPSET, NEWEST_OPSET, text_string(&list));
}

void require_supported_operators(const OnnxModel *model) {
    require_supported(model->reader.work, model, &model->graph);
}

void require_supported_node(Work *work, const OnnxModel *model, const OnnxNode *node) {
    require_supported(work, model, &(OnnxGraph){.nodes = {&node, 1}});
}
