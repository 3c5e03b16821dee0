// The ONNX reader and all that lies behind it: lowering, the passes, both back ends, and the
// loader's verdict on the CPU's engine. CUDA kernels are generated, but not compiled.
#include "builder/onnx/model.h"
#include "builder/stages/stages.h"
#include "fuzz.h"

enum {
    // Far below the real limit, which allows a model minutes.
    FOLDING_STEPS = 1 << 17,
    ARCHITECTURE = 87,
    // Builds for the two devices take turns, by the size of the input.
    VARIANT_COUNT = 4
};

typedef struct Trial {
    Work *work;
    Source source;
    bool is_for_gpu;
    thimble_precision precision;
} Trial;

static void check_that_it_loads(Work *work, const Draft *draft) {
    int descriptor = 0;
    thimble_error *error = work_error(work);
    work_check(work, engine_writer_seal(draft->writer, &draft->plan, &descriptor, error));
    thimble_engine *engine = NULL;
    thimble_status status = thimble_engine_load_descriptor(descriptor, NULL, &engine, error);
    require(status == THIMBLE_OK, error->message);
    thimble_engine_destroy(engine);
}

static void build_model(void *argument) {
    const Trial *trial = argument;
    Work *work = trial->work;
    OnnxModel *read = onnx_open_bytes(work, trial->source.bytes, trial->source.size, NULL);
    onnx_read(read);
    parse_metadata(read);
    const OnnxModel *model = onnx_prepare(work, read);
    int count = 0;
    int required_count = 0;
    const thimble_port *ports = onnx_inputs(model, &count, &required_count);
    const InputChoices choices = open_choices(work, ports, count, required_count);
    const thimble_build_options options = {.precision = trial->precision};
    Build build = {model, &choices, &options, "never-committed.engine"};
    if (trial->is_for_gpu) {
        LIST_PUSH(work, build.gpus, (GpuChoice){ARCHITECTURE});
    }
    Graph *graph = graph_create(work);
    graph->folding_steps_left = FOLDING_STEPS;
    graph->import_steps_left = FOLDING_STEPS;
    const EngineRequest request = prepare_graph(&build, graph);
    request.targets[0]->write_code = NULL;
    const Draft draft = draft_engine(graph, &request);
    if (!trial->is_for_gpu) {
        check_that_it_loads(work, &draft);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t variant = size % VARIANT_COUNT;
    Trial trial = {work_create(NULL), source_from_bytes(data, size), variant & 1,
                   variant & 2 ? THIMBLE_PRECISION_FP16 : THIMBLE_PRECISION_MODEL};
    require(trial.work, "out of memory");
    thimble_error error = {0};
    is_accepted(work_run(trial.work, build_model, &trial, &error), &error);
    work_destroy(trial.work);
    return 0;
}
