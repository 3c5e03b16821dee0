// The calls that CUDA 10.2 lacks. The driver in standin/old/ is built without this file.
#include "driver/state.h"

CudaResult cuDevicePrimaryCtxRelease_v2(CudaDevice device) {
    return cuDevicePrimaryCtxRelease(device);
}

CudaResult cuGraphInstantiateWithFlags(CudaGraphExec *executable, CudaGraph graph,
                                       unsigned long long flags) {
    return flags == 0 ? cuGraphInstantiate(executable, graph, NULL, NULL, 0) : CUDA_INVALID_VALUE;
}
