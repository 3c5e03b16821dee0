// Queues a context's kernels: one by one at first, and as a CUDA graph once the shapes repeat.
#ifndef THIMBLE_RUNTIME_CUDA_REPLAY_H
#define THIMBLE_RUNTIME_CUDA_REPLAY_H

#include "runtime/cuda/launch.h"

typedef struct Replay {
    // A plugin's call on the host comes between each two, since it may do what no graph can hold.
    KernelChain *chains;
    size_t chain_capacity;
    size_t chain_count; // 0 while there is no graph
    int node_count;
    bool has_given_up; // on a graph for these shapes

    // What the last run was queued for.
    uint64_t solution_count;
    const void *arena;
    void **port_addresses; // those in the graph

    // The nodes that use an input or output, in running order, as far as there is room.
    CudaGraphNode *port_nodes;
    size_t port_node_capacity;
    size_t port_node_count;
} Replay;

Replay replay_carve(const thimble_engine *engine, Carver *carver);
thimble_status replay_queue(Replay *replay, thimble_context *context, CudaStream stream,
                            thimble_error *error);
void replay_forget(Replay *replay, const CudaDriver *driver);

#endif
