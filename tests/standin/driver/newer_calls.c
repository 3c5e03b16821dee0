// The calls that CUDA 10.2 lacks. The driver in standin/old/ is built without this file.
#include "driver/state.h"

CudaResult cuDevicePrimaryCtxRelease_v2(CudaDevice device) {
    return cuDevicePrimaryCtxRelease(device);
}

CudaResult cuGraphInstantiateWithFlags(CudaGraphExec *executable, CudaGraph graph,
                                       unsigned long long flags) {
    return flags == 0 ? cuGraphInstantiate(executable, graph, NULL, NULL, 0) : CUDA_INVALID_VALUE;
}

// Kernels run one at a time here, so a programmatic dependency is an ordinary one.
CudaResult cuGraphAddDependencies_v2(CudaGraph graph, const CudaGraphNode *from,
                                     const CudaGraphNode *to, const CudaEdge *edges, size_t count) {
    ENTER(NEEDS_INIT);
    for (size_t i = 0; i < count; i++) {
        if (edges[i].from_port != edges[i].type || edges[i].to_port != 0) {
            return MISUSE(CUDA_INVALID_VALUE, "edge %zu has ports that its type lacks", i);
        }
        CHECK(graph_add_edge(graph, from[i], to[i]));
    }
    return CUDA_OK;
}
