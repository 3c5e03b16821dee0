// The engine loader, with every checksum made right so that none hides what lies behind it. The
// input is a whole engine, or only a plan, around which an engine is made.
//
// Nothing is run: the addresses that kernels compute are trusted, as a program's are.
#include "format/bytes.h"
#include "format/checksum.h"
#include "format/engine_file.h"
#include "fuzz.h"

#include <malloc.h>
#include <string.h>

// From docs/internals/engine-format.md.
enum {
    AT_CHECKSUM = 12,
    AT_FILE_SIZE = 16,
    AT_SECTION_COUNT = 24,
    ENTRY_AT_CHECKSUM = 4,
    ENTRY_AT_OFFSET = 8,
    ENTRY_AT_SIZE = 16
};

enum {
    PAGE_BYTES = 4096,
    WEIGHT_BYTES = 4 * PAGE_BYTES,
    CODE_BYTES = 1 << 20,
    MEMORY_CAP = 16 << 20,
    MOST_PORTS = 16
};

static uint8_t *allocate_aligned(size_t size) {
    void *memory = memalign(SECTION_ALIGNMENT, size);
    require(memory != NULL, "out of memory");
    return memory;
}

static void reseal(uint8_t *file, size_t size) {
    size_t header_size =
        ENGINE_PREAMBLE_BYTES + (size_t)load_u32(file + AT_SECTION_COUNT) * SECTION_ENTRY_BYTES;
    if (header_size > size) {
        return;
    }
    for (size_t at = ENGINE_PREAMBLE_BYTES; at < header_size; at += SECTION_ENTRY_BYTES) {
        uint64_t offset = load_u64(file + at + ENTRY_AT_OFFSET);
        uint64_t bytes = load_u64(file + at + ENTRY_AT_SIZE);
        if (offset <= size && bytes <= size - offset) {
            store_u32(file + at + ENTRY_AT_CHECKSUM, checksum_extend(0, file + offset, bytes));
        }
    }
    uint32_t checksum = checksum_extend(0, file, AT_CHECKSUM);
    checksum = checksum_extend(checksum, file + AT_FILE_SIZE, header_size - AT_FILE_SIZE);
    store_u32(file + AT_CHECKSUM, checksum);
}

// The other sections are zeros, in the same place. The plan is last, so that an overrun is seen.
static uint8_t *engine_around(const uint8_t *plan, size_t plan_size, size_t *size) {
    bool is_cuda = plan_size > 0 && plan[0] == THIMBLE_DEVICE_CUDA;
    size_t code_bytes = is_cuda ? CODE_BYTES : 0;
    size_t plan_offset = PAGE_BYTES + larger_of(code_bytes, WEIGHT_BYTES);
    *size = plan_offset + plan_size;
    uint8_t *file = allocate_aligned(*size);
    memset(file, 0, PAGE_BYTES + WEIGHT_BYTES);
    memcpy(file + plan_offset, plan, plan_size);

    const Section weights = {PAGE_BYTES, WEIGHT_BYTES,
                             checksum_extend(0, file + PAGE_BYTES, WEIGHT_BYTES)};
    EngineHeader header = {.file_size = *size};
    header.sections[SECTION_CODE] = (Section){PAGE_BYTES, code_bytes};
    header.sections[SECTION_WEIGHTS] = weights;
    header.sections[SECTION_STREAM] = weights;
    header.sections[SECTION_PLAN] =
        (Section){plan_offset, plan_size, checksum_extend(0, plan, plan_size)};
    engine_header_encode(&header, file);
    return file;
}

static void read_step(void *letters, const thimble_step_info *step) {
    *(size_t *)letters += strlen(step->name) + strlen(step->kernel);
    for (int i = 0; i < step->node_count; i++) {
        *(size_t *)letters += strlen(step->nodes[i]);
    }
}

static void read_buffer(void *letters, const thimble_buffer_info *buffer) {
    *(size_t *)letters += strlen(buffer->name);
}

static void predict(const thimble_engine *engine, thimble_usage usage) {
    size_t letters = 0;
    thimble_shape input_shapes[MOST_PORTS];
    thimble_shape output_shapes[MOST_PORTS];
    const thimble_prediction_details details = {.input_shapes = input_shapes,
                                                .output_shapes = output_shapes,
                                                .visit_step = read_step,
                                                .user = &letters,
                                                .visit_buffer = read_buffer};
    thimble_memory memory;
    thimble_error error = {0};
    is_accepted(thimble_engine_predict(engine, &usage, &memory, &details, &error), &error);
}

// Goes as far as a run does before its first kernel.
static void set_shapes(const thimble_engine *engine, const thimble_shape *shapes) {
    const thimble_engine_info *info = thimble_engine_get_info(engine);
    const thimble_context_options options = {.threads = 1};
    thimble_context *context = NULL;
    thimble_error error = {0};
    if (!is_accepted(thimble_context_create(engine, &options, &context, &error), &error)) {
        return;
    }
    for (int i = 0; i < info->input_count; i++) {
        void *data = NULL;
        is_accepted(thimble_context_input_buffer(context, i, &shapes[i], &data, &error), &error);
    }
    for (int i = 0; i < info->output_count; i++) {
        thimble_shape shape;
        is_accepted(thimble_context_output_shape(context, i, &shape, &error), &error);
    }
    is_accepted(thimble_context_reserve(context, &(thimble_usage){shapes}, &error), &error);
    thimble_context_destroy(context);
}

static void examine(const thimble_engine *engine, bool is_runnable) {
    const thimble_engine_info *info = thimble_engine_get_info(engine);
    if (info->input_count > MOST_PORTS || info->output_count > MOST_PORTS) {
        return;
    }
    thimble_shape shapes[MOST_PORTS];
    for (int i = 0; i < info->input_count; i++) {
        shapes[i] = info->ranges[i].opt;
    }
    if (is_runnable) {
        set_shapes(engine, shapes);
    } else {
        predict(engine, (thimble_usage){.input_shapes = shapes, .threads = 1});
        predict(engine, (thimble_usage){.threads = 3, .reserved = true});
    }
}

// Returns whether it was accepted, and is for the CPU.
static bool load(const uint8_t *file, size_t size, thimble_engine_options options) {
    thimble_engine *engine = NULL;
    thimble_error error = {0};
    if (!is_accepted(thimble_engine_load_bytes(file, size, &options, &engine, &error), &error)) {
        return false;
    }
    examine(engine, !options.plan_only);
    bool is_for_cpu = thimble_engine_get_info(engine)->device == THIMBLE_DEVICE_CPU;
    thimble_engine_destroy(engine);
    return is_for_cpu;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *file = NULL;
    if (size >= ENGINE_PREAMBLE_BYTES && data[0] == 'T') {
        file = memcpy(allocate_aligned(size), data, size);
        reseal(file, size);
    } else {
        file = engine_around(data, size, &size);
    }
    thimble_pool *pool = NULL;
    const thimble_pool_options cap = {.total_cap = MEMORY_CAP};
    require(thimble_pool_create(&cap, &pool, NULL) == THIMBLE_OK, "out of memory");
    if (load(file, size, (thimble_engine_options){.plan_only = true, .pool = pool})) {
        load(file, size, (thimble_engine_options){.pool = pool});
    }
    thimble_memory_use left = thimble_pool_memory_use(pool);
    require(left.host + left.device + left.mapped == 0, "the pool is not empty again");
    thimble_pool_destroy(pool);
    free(file);
    return 0;
}
