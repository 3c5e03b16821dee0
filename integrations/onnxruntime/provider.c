#include "provider.h"

#include "engines.h"
#include "partition.h"
#include "runner.h"

#include <stdlib.h>

typedef struct Provider {
    OrtEp interface;
    ProviderSettings settings;
    Engines engines;
    thimble_error failure; // of partitioning
} Provider;

static const char *ORT_API_CALL get_name(const OrtEp *interface) {
    (void)interface;
    return THIMBLE_PROVIDER_NAME;
}

static thimble_status partition(ProviderSettings *settings, const OrtGraph *original,
                                OfferedGraph *graph, OrtEpGraphSupportInfo *support,
                                thimble_error *error) {
    TRY(graph_read(original, graph, error));
    if (!graph->is_nested && !settings->profiles.knows_model) {
        TRY(profiles_meet_model(&settings->profiles, &settings->pile, graph, error));
    }
    return claim_groups(settings, graph, support, error);
}

// ONNX Runtime would only log a failure here, and go on without Thimble. So any one node is
// claimed, and compiling it fails.
static OrtStatus *ORT_API_CALL get_capability(OrtEp *interface, const OrtGraph *original,
                                              OrtEpGraphSupportInfo *support) {
    Provider *provider = (Provider *)interface;
    OfferedGraph graph;
    thimble_error error;
    thimble_status status = partition(&provider->settings, original, &graph, support, &error);
    if (status != THIMBLE_OK && graph.nodes && graph.node_count > 0 && graph.nodes[0].original) {
        provider->failure = error;
        status = claim_nodes(support, &graph.nodes[0].original, 1, &error);
    }
    pile_release(&graph.pile);
    return to_ort(status, &error);
}

static OrtStatus *ORT_API_CALL compile(OrtEp *interface, const OrtGraph **graphs,
                                       const OrtNode **fused, size_t count,
                                       OrtNodeComputeInfo **runners, OrtNode **context_nodes) {
    (void)context_nodes;
    Provider *provider = (Provider *)interface;
    if (provider->failure.status != THIMBLE_OK) {
        return to_ort(provider->failure.status, &provider->failure);
    }
    thimble_error error;
    return to_ort(engines_compile(&provider->engines, graphs, fused, count, runners, &error),
                  &error);
}

static void ORT_API_CALL release_runners(OrtEp *interface, OrtNodeComputeInfo **runners,
                                         size_t count) {
    (void)interface;
    for (size_t i = 0; i < count; i++) {
        runner_destroy(runners[i]);
    }
}

thimble_status provider_create(const OrtSessionOptions *session, const OrtLogger *logger,
                               OrtEp **provider, thimble_error *error) {
    Provider *created = calloc(1, sizeof *created);
    if (!created) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    created->interface = (OrtEp){.ort_version_supported = OLDEST_ORT_API,
                                 .GetName = get_name,
                                 .GetCapability = get_capability,
                                 .Compile = compile,
                                 .ReleaseNodeComputeInfos = release_runners};
    thimble_status status = settings_read(&created->settings, session, logger_for(logger), error);
    if (status != THIMBLE_OK) {
        provider_destroy(&created->interface);
        return status;
    }
    created->engines = (Engines){&created->settings, created->settings.build.device};
    *provider = &created->interface;
    return THIMBLE_OK;
}

void provider_destroy(OrtEp *provider) {
    Provider *own = (Provider *)provider;
    if (own) {
        thimble_arena_destroy(own->engines.arena);
        thimble_pool_destroy(own->engines.pool);
        settings_release(&own->settings);
        free(own);
    }
}
