// What each node of a graph costs in memory and time, at the largest shapes.
#ifndef THIMBLE_BUILDER_SCHEDULE_SURVEY_H
#define THIMBLE_BUILDER_SCHEDULE_SURVEY_H

#include "builder/plan/group_bands.h"
#include "builder/plan/write_engine.h"

// Rough figures, which only have to rank the ways of saving memory. Times are in seconds.
typedef struct Rates {
    double launch;
    double copy; // of the rows that a band keeps
    double products_per_second;
    double reread_bytes_per_second; // weights, from a cache, in each further round
    double stream_bytes_per_second;
} Rates;

typedef struct TensorSpan {
    int64_t bytes; // 0 unless it is in the arena
    int first_writer;
    int last_reader;
    bool is_read;
} TensorSpan;

// From level 1 on a node saves scratch, and the level is also a group's `band_thrift`.
enum {
    SCRATCH_LEVELS = GROUP_THRIFT_LEVELS
};

typedef struct Scratch {
    int64_t bytes;        // with the inner tensors of a group that is not fused
    double extra_seconds; // over level 0
} Scratch;

typedef struct NodeCosts {
    TensorList weights; // as the target packs them
    int launches;
    Scratch scratch[SCRATCH_LEVELS];
    int64_t weight_bytes;
    int64_t live_bytes;    // of the tensors that exist while it runs
    int64_t carried_bytes; // of those that earlier nodes leave to it or to later ones
    double seconds;
} NodeCosts;

typedef struct Survey {
    Graph *graph;
    Rates rates;
    bool wants_linear_rows; // its kernels are slower on a ring than a copy of a few rows is
    bool joins_launches;    // see Node.joins_previous
    int scratch_levels;     // that can differ
    TensorSpan *spans;      // by tensor id
    NodeCosts *nodes;
    TensorList weights; // distinct
    int64_t weight_bytes;
    double seconds;
} Survey;

// The most that budgeted_bytes gives.
#define UNBOUNDED_BYTES ((int64_t)1 << 48)

int64_t budgeted_bytes(const Tensor *tensor);
// For each tensor id, given the nodes in some running order.
TensorSpan *find_spans(Graph *graph, const NodeList *nodes);
// `target` is one more like the request's last, and is used up; see measure_node.
Survey survey_graph(Graph *graph, const EngineRequest *request, Target *target, int threads);
void set_scratch_level(Node *node, int level);
// By position.
int64_t *live_bytes_at_nodes(Graph *graph, int64_t *peak);
// Whether the nodes may run in any order in which each tensor is written before it is read.
bool order_follows_tensors(const Graph *graph);

#endif
