// The one table of a build's options. A setter changes a copy, so that a failure changes nothing.
#include "base/cuda_facts.h"
#include "base/options.h"
#include "base/text.h"
#include "base/values.h"
#include "builder/ir/work.h"

#include <string.h>
#include <thimble/settings.h>

enum {
    MAX_THREADS = 1024
};

typedef LIST(thimble_profile_entry) Entries;

typedef struct PortType {
    const char *name;
    thimble_type type;
} PortType;

typedef struct NamedBound {
    const char *name;
    int max;
} NamedBound;

typedef struct Given {
    const char *name;
    const char *text;
} Given;

struct thimble_settings {
    Work *work;
    LIST(Given) given;
    thimble_build_options build; // without what follows
    bool uses_cache;
    LIST(int) architectures;
    LIST(int) multiprocessors;
    LIST(const char *) keep_fp32;
    LIST(PortType) types;
    Entries shapes;
    LIST(Entries) profiles;
    LIST(const char *) outputs;
    bool keeps_states;
    LIST(thimble_state_pair) pairs;
    int context;
    bool generates;
    int piece;
    LIST(NamedBound) bounds;
};

typedef struct Option Option;

typedef struct Change {
    thimble_settings settings;
    Work *work;
    const Option *option;
    const char *given;
    char *text; // a copy to cut up and keep
} Change;

struct Option {
    const char *name;
    void (*set)(Change *change);
    size_t offset; // of the field, for a setter that serves several
};

_Static_assert(THIMBLE_BUDGET_MIN == SMALLEST_BUDGET, "budget_parse gives the public value");

#define REFUSE(change, ...) work_fail((change)->work, THIMBLE_ERROR_ARGUMENT, __VA_ARGS__)

static void *field_of(Change *change) {
    return (char *)&change->settings + change->option->offset;
}

static void set_switch(Change *change) {
    if (!switch_parse(change->text, field_of(change))) {
        REFUSE(change, "give True, False, 1 or 0");
    }
}

static void set_path(Change *change) {
    if (!change->text[0]) {
        REFUSE(change, "the path is empty");
    }
    *(const char **)field_of(change) = change->text;
}

// The index of the text among the names.
static int choose(Change *change, const char *const *names, size_t count, const char *choices) {
    Suggestion suggestion = {change->text};
    for (size_t i = 0; i < count; i++) {
        if (strcmp(change->text, names[i]) == 0) {
            return (int)i;
        }
        suggestion_consider(&suggestion, names[i]);
    }
    if (suggestion.best) {
        REFUSE(change, "choose %s; did you mean \"%s\"?", choices, suggestion.best);
    }
    REFUSE(change, "choose %s", choices);
}

// ---- The target ----

static void set_device(Change *change) {
    thimble_build_options *build = &change->settings.build;
    work_check(change->work, thimble_device_from_text(change->text, &build->device, &build->gpu,
                                                      work_error(change->work)));
}

static void add_architectures(Change *change) {
    Work *work = change->work;
    while (change->text) {
        int architecture = 0;
        int multiprocessors = 0;
        work_check(work, thimble_gpu_from_name(cut_at(&change->text, ','), &architecture,
                                               &multiprocessors, work_error(work)));
        LIST_PUSH(work, change->settings.architectures, architecture);
        LIST_PUSH(work, change->settings.multiprocessors, multiprocessors);
    }
}

// Takes "12", "12.6" or "12.6.68".
static void set_cuda_version(Change *change) {
    int parts[3] = {0};
    bool is_valid = true;
    for (size_t i = 0; change->text && i < COUNT_OF(parts); i++) {
        is_valid &= count_parse(cut_at(&change->text, '.'), 0, i < 2 ? 99 : 9999, &parts[i]);
    }
    change->settings.build.cuda_version = 1000 * parts[0] + 10 * parts[1];
    if (!is_valid || change->text || change->settings.build.cuda_version < OLDEST_CUDA) {
        REFUSE(change, "give the driver's CUDA version, such as 11.4 and from 10.2 on, as `thimble "
                       "doctor` prints it on the target");
    }
}

// ---- Precision ----

static void set_precision(Change *change) {
    static const char *const NAMES[] = {[THIMBLE_PRECISION_MODEL] = "model",
                                        [THIMBLE_PRECISION_FP32] = "fp32",
                                        [THIMBLE_PRECISION_FP16] = "fp16",
                                        [THIMBLE_PRECISION_INT8] = "int8",
                                        [THIMBLE_PRECISION_BF16] = "bf16"};
    int index = choose(change, NAMES, COUNT_OF(NAMES), "fp32, fp16, bf16 or int8");
    change->settings.build.precision = (thimble_precision)index;
}

static void add_fp32_pattern(Change *change) {
    if (!change->text[0]) {
        REFUSE(change, "give a node's name, or a pattern such as '*norm*'");
    }
    LIST_PUSH(change->work, change->settings.keep_fp32, change->text);
}

static void set_calibration_method(Change *change) {
    static const char *const NAMES[] = {[THIMBLE_CALIBRATION_PERCENTILE] = "percentile",
                                        [THIMBLE_CALIBRATION_MINMAX] = "minmax",
                                        [THIMBLE_CALIBRATION_ENTROPY] = "entropy"};
    int index = choose(change, NAMES, COUNT_OF(NAMES), "percentile, minmax or entropy");
    change->settings.build.calibration_method = (thimble_calibration_method)index;
}

// ---- Inputs and outputs ----

static void check_is_new(Change *change, const char *name, const char *earlier) {
    if (strcmp(name, earlier) == 0) {
        REFUSE(change, "\"%s\" is given twice", name);
    }
}

// Any type may be named, since a port may be given the one that it has. The builder knows which
// changes there are.
static void add_type(Change *change) {
    char *separator = strrchr(change->text, '=');
    thimble_type type = THIMBLE_FLOAT32;
    for (; separator && type <= THIMBLE_BFLOAT16; type++) {
        if (thimble_type_size(type) && strcmp(separator + 1, thimble_type_name(type)) == 0) {
            break;
        }
    }
    if (!separator || separator == change->text || type > THIMBLE_BFLOAT16) {
        REFUSE(change, "write NAME=TYPE, with one of float16, bfloat16, float32, float64, int32");
    }
    *separator = '\0';
    for (char *escape; (escape = strstr(change->text, "\\="));) {
        memmove(escape, escape + 1, strlen(escape));
    }
    for (int i = 0; i < change->settings.types.count; i++) {
        check_is_new(change, change->text, change->settings.types.items[i].name);
    }
    LIST_PUSH(change->work, change->settings.types, ((PortType){change->text, type}));
}

static void add_entries(Change *change, Entries *entries, bool are_ranges) {
    Work *work = change->work;
    while (change->text) {
        thimble_profile_entry entry;
        work_check(work, thimble_named_shape_from_text(&change->text, '=', are_ranges, &entry.input,
                                                       &entry.range, work_error(work)));
        for (int i = 0; i < entries->count; i++) {
            check_is_new(change, entry.input, entries->items[i].input);
        }
        LIST_PUSH(work, *entries, entry);
    }
}

static void add_shapes(Change *change) {
    add_entries(change, &change->settings.shapes, false);
}

static void add_profile(Change *change) {
    Entries entries = {0};
    add_entries(change, &entries, true);
    LIST_PUSH(change->work, change->settings.profiles, entries);
}

static void add_output(Change *change) {
    LIST_PUSH(change->work, change->settings.outputs, change->text);
}

// ---- States ----

static void add_state(Change *change) {
    change->settings.keeps_states = true;
    if (strcmp(change->text, "auto") == 0) {
        return;
    }
    const char *input = cut_at(&change->text, '=');
    if (!input[0] || !change->text || !change->text[0]) {
        REFUSE(change, "give auto, or an input and the output that follows it, as in h=h_next");
    }
    for (int i = 0; i < change->settings.pairs.count; i++) {
        check_is_new(change, input, change->settings.pairs.items[i].input);
    }
    LIST_PUSH(change->work, change->settings.pairs, ((thimble_state_pair){input, change->text}));
}

static void set_rows(Change *change) {
    if (!count_parse(change->text, 1, INT32_MAX, field_of(change))) {
        REFUSE(change, "give a whole number from 1 to %d", INT32_MAX);
    }
}

// ---- Memory ----

// A name may hold = and commas, so an item ends only where a number does.
static char *find_bound_separator(char *text) {
    char *separator = strchr(text, '=');
    while (separator && !strchr(",", separator[1 + strspn(separator + 1, "0123456789")])) {
        separator = strchr(separator + 1, '=');
    }
    return separator;
}

static void add_bounds(Change *change) {
    for (char *rest = change->text; rest;) {
        NamedBound bound = {rest};
        char *separator = find_bound_separator(rest);
        rest = separator ? separator + 1 : NULL;
        if (!rest || separator == bound.name ||
            !count_parse(cut_at(&rest, ','), 1, INT32_MAX, &bound.max)) {
            REFUSE(change, "write NAME=MAX, with the name of a size and a whole number above 0");
        }
        *separator = '\0';
        for (int i = 0; i < change->settings.bounds.count; i++) {
            check_is_new(change, bound.name, change->settings.bounds.items[i].name);
        }
        LIST_PUSH(change->work, change->settings.bounds, bound);
    }
}

static void set_budget(Change *change) {
    if (!budget_parse(change->text, &change->settings.build.budget)) {
        REFUSE(change, "give a size such as 40MiB, 1.5GiB or 500MB, or min; it cannot be 0");
    }
}

static void set_scratch_limit(Change *change) {
    if (!limit_parse(change->text, &change->settings.build.scratch_limit)) {
        REFUSE(change, "give a size such as 16MiB, or 0 for no limit");
    }
}

static void set_threads(Change *change) {
    if (!count_parse(change->text, 0, MAX_THREADS, &change->settings.build.threads)) {
        REFUSE(change, "give a whole number from 1 to %d, or 0 for the default", MAX_THREADS);
    }
}

// ---- The table ----

#define FIELD(name) offsetof(thimble_settings, name)

static const Option OPTIONS[] = {
    {"device", set_device},
    {"arch", add_architectures},
    {"cuda_version", set_cuda_version},
    {"portable", set_switch, FIELD(build.portable)},
    {"precision", set_precision},
    {"weights_int4", set_switch, FIELD(build.weights_int4)},
    {"weights_int8", set_switch, FIELD(build.weights_int8)},
    {"keep_fp32", add_fp32_pattern},
    {"calibration_method", set_calibration_method},
    {"calibration_cache", set_path, FIELD(build.calibration_cache)},
    {"io_types", add_type},
    {"shapes", add_shapes},
    {"profiles", add_profile},
    {"outputs", add_output},
    {"state", add_state},
    {"context", set_rows, FIELD(context)},
    {"generate", set_switch, FIELD(generates)},
    {"piece", set_rows, FIELD(piece)},
    {"bounds", add_bounds},
    {"budget", set_budget},
    {"scratch_limit", set_scratch_limit},
    {"no_streaming", set_switch, FIELD(build.no_streaming)},
    {"threads", set_threads},
    {"tune", set_switch, FIELD(build.tune)},
    {"timing_cache", set_path, FIELD(build.timing_cache)},
    {"cache", set_switch, FIELD(uses_cache)},
    {"cache_directory", set_path, FIELD(build.cache_directory)},
};

static void make_change(void *argument) {
    Change *change = argument;
    Work *work = change->work;
    change->text = work_format(work, "%s", change->given);
    change->option->set(change);
    const Given given = {change->option->name, work_format(work, "%s", change->given)};
    LIST_PUSH(work, change->settings.given, given);
}

thimble_status thimble_settings_set(thimble_settings *settings, const char *name, const char *text,
                                    thimble_error *error) {
    CHECK_NOT_NULL(settings, error);
    CHECK_NOT_NULL(name, error);
    CHECK_NOT_NULL(text, error);
    Suggestion suggestion = {name};
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++) {
        if (strcmp(name, option->name) == 0) {
            Change change = {*settings, settings->work, option, text};
            thimble_error cause;
            if (work_run(change.work, make_change, &change, &cause) != THIMBLE_OK) {
                return FAIL(error, cause.status, "`%s=%.256s`: %s", name, text, cause.message);
            }
            *settings = change.settings;
            return THIMBLE_OK;
        }
        suggestion_consider(&suggestion, option->name);
    }
    error_set(error, THIMBLE_ERROR_ARGUMENT, "there is no build option \"%s\"", name);
    suggestion_append(&suggestion, error);
    return THIMBLE_ERROR_ARGUMENT;
}

// ---- The object ----

typedef struct Creation {
    Work *work;
    thimble_settings *settings;
} Creation;

static void create(void *argument) {
    Creation *creation = argument;
    char cache[THIMBLE_PATH_CAPACITY];
    thimble_default_cache_directory(cache);
    const char *kept = work_format(creation->work, "%s", cache);
    creation->settings = WORK_NEW(creation->work, thimble_settings, 1);
    *creation->settings =
        (thimble_settings){creation->work, .build.cache_directory = kept, .uses_cache = true};
}

thimble_status thimble_settings_create(thimble_settings **settings, thimble_error *error) {
    CHECK_NOT_NULL(settings, error);
    Creation creation = {work_create(NULL)};
    thimble_status status = creation.work ? work_run(creation.work, create, &creation, error)
                                          : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    if (status != THIMBLE_OK) {
        work_destroy(creation.work);
    }
    *settings = creation.settings;
    return status;
}

void thimble_settings_destroy(thimble_settings *settings) {
    if (settings) {
        work_destroy(settings->work);
    }
}

bool thimble_settings_get(const thimble_settings *settings, int index, const char **name,
                          const char **text) {
    if (index < 0 || index >= settings->given.count) {
        return false;
    }
    *name = settings->given.items[index].name;
    *text = settings->given.items[index].text;
    return true;
}

thimble_build_options thimble_settings_build_options(const thimble_settings *settings) {
    thimble_build_options build = settings->build;
    build.architecture_count = settings->architectures.count;
    build.architectures = settings->architectures.items;
    build.multiprocessors = settings->multiprocessors.items;
    build.keep_fp32_count = settings->keep_fp32.count;
    build.keep_fp32 = settings->keep_fp32.items;
    if (build.device == THIMBLE_DEVICE_AUTO && (build.architecture_count || build.cuda_version)) {
        build.device = THIMBLE_DEVICE_CUDA;
    }
    if (!settings->uses_cache) {
        build.cache_directory = NULL;
    }
    return build;
}

const thimble_profile_entry *thimble_settings_profile(const thimble_settings *settings, int index,
                                                      int *entry_count) {
    bool exists = index >= 0 && index < settings->profiles.count;
    *entry_count = exists ? settings->profiles.items[index].count : 0;
    return exists ? settings->profiles.items[index].items : NULL;
}

static thimble_status apply_type(PortType given, thimble_builder *builder, thimble_error *error) {
    int count = 0;
    const thimble_port *inputs = thimble_builder_all_inputs(builder, &count);
    for (int i = 0; i < count; i++) {
        if (strcmp(inputs[i].name, given.name) == 0) {
            return thimble_builder_set_input_type(builder, given.name, given.type, error);
        }
    }
    thimble_status status = thimble_builder_set_output_type(builder, given.name, given.type, error);
    thimble_error no_input;
    if (status == THIMBLE_ERROR_ARGUMENT &&
        thimble_builder_set_input_type(builder, given.name, given.type, &no_input) == status) {
        error_append(error, "\n  Also, %s", no_input.message);
    }
    return status;
}

static thimble_status apply_states(const thimble_settings *settings, thimble_builder *builder,
                                   thimble_error *error) {
    const thimble_state_options options = {.pair_count = settings->pairs.count,
                                           .pairs = settings->pairs.items,
                                           .context = settings->context,
                                           .generates = settings->generates || settings->piece,
                                           .piece = settings->piece};
    bool has_states = settings->keeps_states || options.context || options.generates;
    return has_states ? thimble_builder_set_states(builder, &options, error) : THIMBLE_OK;
}

thimble_status thimble_settings_apply(const thimble_settings *settings, thimble_builder *builder,
                                      thimble_error *error) {
    CHECK_NOT_NULL(settings, error);
    CHECK_NOT_NULL(builder, error);
    for (int i = 0; i < settings->types.count; i++) {
        TRY(apply_type(settings->types.items[i], builder, error));
    }
    for (int i = 0; i < settings->shapes.count; i++) {
        const thimble_profile_entry *shape = &settings->shapes.items[i];
        TRY(thimble_builder_set_shape(builder, shape->input, &shape->range.opt, error));
    }
    for (int i = 0; i < settings->profiles.count; i++) {
        const Entries *profile = &settings->profiles.items[i];
        TRY(thimble_builder_add_profile(builder, profile->items, profile->count, error));
    }
    for (int i = 0; i < settings->bounds.count; i++) {
        const NamedBound *bound = &settings->bounds.items[i];
        TRY(thimble_builder_set_bound(builder, bound->name, bound->max, error));
    }
    for (int i = 0; i < settings->outputs.count; i++) {
        TRY(thimble_builder_keep_output(builder, settings->outputs.items[i], error));
    }
    return apply_states(settings, builder, error);
}

const char *thimble_settings_bound(const thimble_settings *settings, int index, int64_t *max) {
    if (!settings || !max || index < 0 || index >= settings->bounds.count) {
        return NULL;
    }
    *max = settings->bounds.items[index].max;
    return settings->bounds.items[index].name;
}
