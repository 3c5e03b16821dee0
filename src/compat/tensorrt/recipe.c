#include "compat/tensorrt/recipe.h"

#include "compat/tensorrt/network/packing.h"
#include "compat/tensorrt/values.h"

// The profiles, the patterns, the bounds, the scales and the network follow.
typedef struct RecipeHeader {
    uint64_t flags;
    uint64_t workspace;
    int64_t budget;
    int32_t optimization_level;
    int32_t hardware_compatibility_level;
    int32_t max_batch_size;
    int32_t has_dynamic_ranges;
    uint32_t profile_count;
    uint32_t keep_fp32_count;
} RecipeHeader;

static void put_entries(RecordWriter *writer, const thimble_profile_entry *entries, int count) {
    put_record(writer, &(uint64_t){(uint64_t)count}, sizeof(uint64_t));
    for (int k = 0; k < count; k++) {
        const thimble_shape_range *range = &entries[k].range;
        const thimble_shape *shapes[] = {&range->min, &range->opt, &range->max};
        put_record_text(writer, entries[k].input);
        for (size_t m = 0; m < COUNT_OF(shapes); m++) {
            put_record(writer, &shapes[m]->rank, sizeof shapes[m]->rank);
            put_record(writer, shapes[m]->dims, sizeof shapes[m]->dims);
        }
    }
}

static void put_settings(RecordWriter *writer, const BuildRecipe *recipe) {
    const thimble_trt_config *config = &recipe->config;
    const RecipeHeader header = {config->flags,
                                 config->workspace,
                                 config->budget,
                                 config->optimization_level,
                                 config->hardware_compatibility_level,
                                 config->max_batch_size,
                                 config->has_dynamic_ranges,
                                 (uint32_t)config->profile_count,
                                 (uint32_t)config->keep_fp32_count};
    put_record(writer, &header, sizeof header);
    for (int i = 0; i < config->profile_count; i++) {
        const thimble_trt_profile *profile = &config->profiles[i];
        put_entries(writer, profile->entries, profile->entry_count);
        put_entries(writer, profile->values, profile->value_count);
    }
    for (int i = 0; i < config->keep_fp32_count; i++) {
        put_record_text(writer, config->keep_fp32[i]);
    }
    put_record_text(writer, config->bounds ? config->bounds : "");
    put_record_text(writer, recipe->scales);
}

typedef struct RecipePouring {
    const Source *engine;
    const BuildRecipe *recipe;
    const thimble_trt_sink *sink;
    RecordWriter writer;
} RecipePouring;

// The network's size is the last that is known, so its room is where all the rest gets written.
static void *allocate_around(void *user, size_t network_bytes) {
    RecipePouring *pouring = user;
    RecordWriter *writer = &pouring->writer;
    uint8_t *network = NULL;
    for (int pass = 0; pass < 2; pass++) {
        if (pass == 1) {
            *writer = (RecordWriter){pouring->sink->allocate(pouring->sink->user, writer->size)};
        }
        put_record(writer, NULL, (size_t)pouring->engine->size);
        RecipeTrailer trailer = {writer->size, RECIPE_MARK};
        put_settings(writer, pouring->recipe);
        network = put_record(writer, NULL, network_bytes);
        put_record(writer, &trailer, sizeof trailer);
    }
    return network;
}

thimble_status recipe_pour(const Source *engine, const BuildRecipe *recipe,
                           const thimble_trt_sink *sink, thimble_error *error) {
    RecipePouring pouring = {engine, recipe, sink};
    const thimble_trt_sink around = {allocate_around, &pouring};
    TRY(thimble_trt_network_save(recipe->network, true, &around, error));
    return source_read(engine, 0, pouring.writer.bytes, (size_t)engine->size, error);
}

static const thimble_profile_entry *take_entries(RecordReader *reader, int *entry_count) {
    uint64_t count = *(const uint64_t *)take_record(reader, 1, sizeof count);
    require_whole_record(reader, count <= reader->left / sizeof(thimble_shape_range));
    thimble_profile_entry *entries = WORK_NEW(reader->work, thimble_profile_entry, (size_t)count);
    for (uint64_t i = 0; i < count; i++) {
        thimble_shape_range *range = &entries[i].range;
        thimble_shape *shapes[] = {&range->min, &range->opt, &range->max};
        entries[i].input = take_record_text(reader);
        for (size_t m = 0; m < COUNT_OF(shapes); m++) {
            shapes[m]->rank = *(const int *)take_record(reader, 1, sizeof(int));
            require_whole_record(reader,
                                 shapes[m]->rank >= 0 && shapes[m]->rank <= THIMBLE_MAX_RANK);
            memcpy(shapes[m]->dims, take_record(reader, 1, sizeof shapes[m]->dims),
                   sizeof shapes[m]->dims);
        }
    }
    *entry_count = (int)count;
    return entries;
}

static thimble_trt_profile take_profile(RecordReader *reader) {
    thimble_trt_profile profile;
    profile.entries = take_entries(reader, &profile.entry_count);
    profile.values = take_entries(reader, &profile.value_count);
    return profile;
}

static thimble_trt_config take_config(RecordReader *reader) {
    const RecipeHeader *header = take_record(reader, 1, sizeof *header);
    require_whole_record(reader, (uint64_t)header->profile_count + header->keep_fp32_count <=
                                     reader->left / RECORD_ALIGNMENT);
    thimble_trt_profile *profiles =
        WORK_NEW(reader->work, thimble_trt_profile, header->profile_count);
    const char **patterns = WORK_NEW(reader->work, const char *, header->keep_fp32_count);
    for (uint32_t i = 0; i < header->profile_count; i++) {
        profiles[i] = take_profile(reader);
    }
    for (uint32_t i = 0; i < header->keep_fp32_count; i++) {
        patterns[i] = take_record_text(reader);
    }
    return (thimble_trt_config){.flags = header->flags,
                                .workspace = header->workspace,
                                .budget = header->budget,
                                .optimization_level = header->optimization_level,
                                .hardware_compatibility_level =
                                    header->hardware_compatibility_level,
                                .max_batch_size = header->max_batch_size,
                                .has_dynamic_ranges = header->has_dynamic_ranges,
                                .profile_count = (int)header->profile_count,
                                .profiles = profiles,
                                .keep_fp32_count = (int)header->keep_fp32_count,
                                .keep_fp32 = patterns,
                                .bounds = take_record_text(reader)};
}

static void destroy_network(void *network) {
    thimble_trt_network_destroy(network);
}

BuildRecipe recipe_read(Work *work, const Source *engine) {
    uint64_t start = trt_recipe_start(engine);
    if (start == 0) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "the engine cannot be refitted; build it with the flag REFIT");
    }
    size_t size = (size_t)(engine->size - start) - sizeof(RecipeTrailer);
    uint8_t *bytes = work_borrow(work, size);
    work_check(work, source_read(engine, start, bytes, size, work_error(work)));
    RecordReader reader = {work, bytes, size - size % RECORD_ALIGNMENT};
    BuildRecipe recipe = {.config = take_config(&reader)};
    recipe.scales = take_record_text(&reader);
    const thimble_trt_network_options options = {*work_logger(work)};
    work_check(work, thimble_trt_network_create(&options, &recipe.network, work_error(work)));
    work_defer(work, destroy_network, recipe.network);
    work_check(work, thimble_trt_network_restore(recipe.network, reader.next, reader.left,
                                                 work_error(work)));
    return recipe;
}
