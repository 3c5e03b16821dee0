#include "builder/cache/engine_key.h"

#include "base/element.h"
#include "base/system.h"
#include "builder/cache/edits_key.h"
#include "builder/support/folders.h"

#include <string.h>
#include <thimble/plugin.h>
#include <time.h>

enum {
    WINDOW_BYTES = 256 * 1024,
    // A file system's clock may tick this slowly, and a second change within a tick does not show.
    SETTLED_SECONDS = 3
};

typedef struct Key {
    Work *work;
    Sha256 hash;
    const char *digest_folder;
} Key;

static void add_number(Key *key, int64_t number) {
    sha256_add(&key->hash, &number, sizeof number);
}

static void add_text(Key *key, const char *text) {
    sha256_add_string(&key->hash, text ? text : "");
}

static void add_shape(Key *key, const thimble_shape *shape) {
    add_number(key, shape ? shape->rank : THIMBLE_UNKNOWN);
    for (int axis = 0; shape && axis < shape->rank && axis < THIMBLE_MAX_RANK; axis++) {
        add_number(key, shape->dims[axis]);
    }
}

static void add_tensor(Key *key, const thimble_tensor *tensor) {
    size_t bytes = type_size(tensor->type);
    for (int axis = 0; axis < tensor->shape.rank && axis < THIMBLE_MAX_RANK; axis++) {
        bytes *= tensor->shape.dims[axis] > 0 ? (size_t)tensor->shape.dims[axis] : 0;
    }
    add_number(key, tensor->type);
    add_shape(key, &tensor->shape);
    if (tensor->data && tensor->location == THIMBLE_HOST) {
        sha256_add(&key->hash, tensor->data, bytes);
    }
}

// ---- Files, by their content ----

static Digest digest_of_content(Work *work, const Source *source) {
    Sha256 hash = sha256_start();
    void *window = work_borrow(work, WINDOW_BYTES);
    for (uint64_t done = 0; done < source->size; done += WINDOW_BYTES) {
        size_t size = source->size - done < WINDOW_BYTES ? source->size - done : WINDOW_BYTES;
        work_check(work, source_read(source, done, window, size, work_error(work)));
        sha256_add(&hash, window, size);
    }
    work_give_back(work, window);
    return sha256_finish(&hash);
}

// Reading all the weights would take longer than most runs, so a file's digest is remembered under
// its place and times. Returns NULL for a file that is too small or too new for that.
static const char *memory_of(const Key *key, const Source *source) {
    FileFacts facts;
    if (!source->is_file || source->size < WINDOW_BYTES ||
        !os_describe(source->descriptor, &facts) ||
        time(NULL) - facts.changed / 1000000000 < SETTLED_SECONDS) {
        return NULL;
    }
    const uint64_t identity[] = {facts.volume, facts.number, facts.size, (uint64_t)facts.modified,
                                 (uint64_t)facts.changed};
    Sha256 hash = sha256_start();
    sha256_add(&hash, identity, sizeof identity);
    Digest name = sha256_finish(&hash);
    return work_format(key->work, "%s/%s", key->digest_folder, digest_text(&name).digits);
}

// It is stored twice, so that a file which a power cut has left empty or partly zeroed shows.
static bool recall(const char *path, Digest *digest) {
    Source file = {0};
    Digest copies[2];
    bool is_read = source_open(&file, path, NULL) == THIMBLE_OK &&
                   source_read(&file, 0, copies, sizeof copies, NULL) == THIMBLE_OK;
    source_close(&file);
    for (size_t i = 0; is_read && i < sizeof digest->bytes; i++) {
        digest->bytes[i] = copies[0].bytes[i];
        is_read = (copies[0].bytes[i] ^ copies[1].bytes[i]) == UINT8_MAX;
    }
    return is_read;
}

static void remember(const Key *key, const char *path, const Digest *digest) {
    Digest copies[2] = {*digest};
    for (size_t i = 0; i < sizeof digest->bytes; i++) {
        copies[1].bytes[i] = (uint8_t)~digest->bytes[i];
    }
    make_directories(key->digest_folder, NULL);
    replace_file(path, copies, sizeof copies, NULL);
}

static void add_source(Key *key, const Source *source) {
    const char *memory = memory_of(key, source);
    Digest digest;
    if (!memory || !recall(memory, &digest)) {
        digest = digest_of_content(key->work, source);
        if (memory) {
            remember(key, memory, &digest);
        }
    }
    sha256_add(&key->hash, &digest, sizeof digest);
}

static void close_source(void *source) {
    source_close(source);
}

static void add_file(Key *key, const char *path) {
    Source *source = WORK_NEW(key->work, Source, 1);
    work_defer(key->work, close_source, source);
    bool exists = path && source_open(source, path, NULL) == THIMBLE_OK;
    add_number(key, exists);
    if (exists) {
        add_source(key, source);
        source_close(source);
    }
}

static void add_library_of(Key *key, AnyFunction function) {
    Path path;
    library_path_of(function, path.text);
    add_file(key, path.text);
}

// ---- The request ----

static void add_model(Key *key, const OnnxModel *model) {
    int count = 0;
    const Source *const *sources = onnx_sources(model, &count);
    for (int i = 0; i < count; i++) {
        add_source(key, sources[i]);
    }
    hash_edits(&key->hash, model);
    const thimble_plugin *plugins = onnx_plugins(model, &count);
    for (int i = 0; i < count; i++) {
        add_text(key, plugins[i].domain);
        add_text(key, plugins[i].name);
        add_number(key, plugins[i].version);
        add_library_of(key, (AnyFunction)plugins[i].describe);
    }
}

static void add_format(Key *key, const thimble_input_format *format) {
    add_number(key, format->layout);
    add_number(key, format->color_space);
    add_number(key, format->swaps_red_and_blue);
    sha256_add(&key->hash, format->mean, sizeof format->mean);
    sha256_add(&key->hash, format->scale, sizeof format->scale);
}

static void add_choice(Key *key, const InputChoice *input) {
    add_number(key, input->port->type);
    for (int axis = 0; axis < input->port->shape.rank; axis++) {
        add_text(key, input->port->dim_names[axis]);
    }
    add_number(key, input->pixels != NULL);
    if (input->pixels) {
        add_format(key, &input->pixels->format);
    }
    add_shape(key, input->shape);
    add_number(key, input->pinned != NULL);
    if (input->pinned) {
        add_tensor(key, input->pinned);
    }
    add_number(key, input->ranges.count);
    for (int i = 0; i < input->ranges.count; i++) {
        const thimble_shape_range *values = i < input->values.count ? input->values.items[i] : NULL;
        const thimble_shape_range *range = values ? values : input->ranges.items[i];
        add_shape(key, range ? &range->min : NULL);
        add_shape(key, range ? &range->opt : NULL);
        add_shape(key, range ? &range->max : NULL);
    }
}

static void add_states(Key *key, const thimble_state_options *options) {
    add_number(key, options ? options->pair_count : -1);
    if (!options) {
        return;
    }
    for (int i = 0; i < options->pair_count; i++) {
        add_text(key, options->pairs[i].input);
        add_text(key, options->pairs[i].output);
    }
    add_number(key, options->context);
    add_number(key, options->generates);
    add_number(key, options->piece);
}

static void add_samples(Key *key, const thimble_samples *samples, const InputChoices *choices) {
    add_number(key, samples ? samples->count : 0);
    for (int sample = 0; samples && sample < samples->count; sample++) {
        for (int input = 0; input < choices->count; input++) {
            thimble_tensor tensor = {0};
            if (input_is_given(&choices->inputs[input])) {
                work_check(key->work, samples->read(samples->user, sample, input, &tensor,
                                                    work_error(key->work)));
                add_tensor(key, &tensor);
            }
        }
    }
}

static void add_options(Key *key, const thimble_build_options *options) {
    const int64_t numbers[] = {options->architecture_count,
                               options->cuda_version,
                               options->precision,
                               options->weights_int8 | options->weights_int4 << 1,
                               options->calibration_method,
                               options->budget,
                               options->process_budget,
                               options->budget ? options->no_streaming : 0,
                               options->budget ? options->threads : 0,
                               options->keep_fp32_count,
                               options->tune,
                               options->portable,
                               options->scratch_limit};
    sha256_add(&key->hash, numbers, sizeof numbers);
    for (int i = 0; i < options->architecture_count; i++) {
        add_number(key, options->architectures[i]);
        add_number(key, options->multiprocessors ? options->multiprocessors[i] : 0);
    }
    for (int i = 0; i < options->keep_fp32_count; i++) {
        add_text(key, options->keep_fp32[i]);
    }
    add_file(key, options->timing_cache);
    add_file(key, options->samples ? NULL : options->calibration_cache);
}

Digest engine_key(Work *work, const CacheRequest *request, const thimble_gpu_info *gpu) {
    Key key = {work, sha256_start(), cache_part(work, request->options, DIGEST_PART)};
    add_text(&key, THIMBLE_VERSION);
    add_library_of(&key, (AnyFunction)engine_key);
    Path compiler;
    read_variable("THIMBLE_NVRTC", compiler.text);
    add_text(&key, compiler.text);

    add_model(&key, request->model);
    for (int i = 0; i < request->choices->count; i++) {
        add_choice(&key, &request->choices->inputs[i]);
    }
    add_number(&key, request->choices->output_types.count);
    for (int i = 0; i < request->choices->output_types.count; i++) {
        add_text(&key, request->choices->output_types.items[i].name);
        add_number(&key, request->choices->output_types.items[i].type);
    }
    add_number(&key, request->choices->kept_outputs.count);
    for (int i = 0; i < request->choices->kept_outputs.count; i++) {
        add_text(&key, request->choices->kept_outputs.items[i]);
    }
    add_states(&key, request->choices->state);
    add_number(&key, request->choices->bounds.count);
    for (int i = 0; i < request->choices->bounds.count; i++) {
        add_text(&key, request->choices->bounds.items[i].name);
        add_number(&key, request->choices->bounds.items[i].max);
        add_number(&key, request->choices->bounds.items[i].is_offered);
    }
    add_options(&key, request->options);
    add_samples(&key, request->options->samples, request->choices);
    add_text(&key, gpu->name);
    add_number(&key, gpu->architecture);
    add_number(&key, gpu->multiprocessors);
    add_number(&key, gpu->clock_hertz);
    add_number(&key, gpu->memory_bytes_per_second);
    add_number(&key, gpu->cache_bytes);
    add_number(&key, gpu->driver_version);
    return sha256_finish(&key.hash);
}
