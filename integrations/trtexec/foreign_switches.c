// The flags that mean nothing here, and those that cannot be honoured.
#include "switches.h"

#define NOTICE false
#define REFUSED true

const ForeignSwitches FOREIGN_SWITCHES[] = {
    {"--explicitBatch", NOTICE, "the batch is always an axis of the inputs"},
    {"--noTF32", NOTICE, "FP32 is never computed in TF32"},
    {"--stronglyTyped --explicitPrecision", NOTICE,
     "without --fp16, the model's own precision is kept"},
    {"--int4", NOTICE, "a model's own 4-bit weights always stay so"},
    {"--useCudaGraph", NOTICE, "a CUDA graph is used wherever it can be"},
    {"--separateProfileRun", NOTICE, "layers are always timed in a run of their own"},
    {"--tacticSources --heuristic --minTiming --avgTiming --maxTactics --preview --sparsity "
     "--tilingOptimizationLevel --l2LimitForTiling --maxAuxStreams --directIO "
     "--persistentCacheRatio --noCompilationCache --runtimeCacheFile",
     NOTICE, "it steers TensorRT's choice of kernels, and Thimble generates its own"},
    {"--versionCompatible --vc --excludeLeanRuntime --useRuntime --leanDLLPath --tempdir "
     "--tempfileControls --ignoreParsedPluginLibs",
     NOTICE, "there is one runtime, which opens the engines of earlier releases"},
    {"--pluginInstanceNorm --pi", NOTICE, "InstanceNormalization is built in"},
    {"--allocationStrategy --useManagedMemory --monitorMemory --asyncFileReader", NOTICE,
     "memory follows the shapes in use; --budget caps it"},
    {"--allowGPUFallback", NOTICE, "no layer runs on a DLA"},
    {"--calibProfile", NOTICE, "no calibration is run"},

    {"--useDLACore --buildDLAStandalone", REFUSED, "Thimble does not use the DLA"},
    {"--deploy --model --uff --uffInput --uffNHWC --output", REFUSED,
     "Thimble reads only ONNX; convert the model, and give --onnx"},
    {"--batch --maxBatch", REFUSED, "an ONNX model has no implicit batch; give --shapes"},
    {"--fp8", REFUSED, "Thimble does not compute in that type; use --fp16"},
    {"--minShapesCalib --optShapesCalib --maxShapesCalib", REFUSED,
     "thimble-trtexec runs no calibration"},
    {"--refit --stripWeights --stripAllWeights --weightless --dumpRefit --refitFromOnnx", REFUSED,
     "an engine's weights cannot be replaced; build it again"},
    {"--safe --consistency --restricted", REFUSED, "Thimble has no safety-certified runtime"},
    {"--noCudaGraph", REFUSED, "CUDA graphs cannot be turned off"},
    {"--setPluginsToSerialize", REFUSED,
     "an engine never loads a library; give --staticPlugins whenever it is used"},
    {"--markDebug --saveDebugTensors --markUnfusedTensorsAsDebugTensors --saveAllDebugTensors",
     REFUSED, "use `thimble verify`, which compares every layer with a reference"},
    {"--dumpRawBindingsToFile", REFUSED, "use --exportOutput, or `thimble run --output-dir`"},
    {"--errorOnTimingCacheMiss", REFUSED, "a problem that the cache lacks is always timed"},
    {"--getPlanVersionOnly", REFUSED, "use `thimble inspect`"},
    {"--runtimePlatform", REFUSED, "use `thimble build --arch` to build for another machine"},
    {"--layerDeviceTypes", REFUSED, "all layers run on one device"},
    {0},
};
