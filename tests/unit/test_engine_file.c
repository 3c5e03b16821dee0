// Loading an engine in each way, and refusing what is not one.
#include "format/bytes.h"
#include "format/checksum.h"
#include "format/engine_file.h"
#include "format/engine_writer.h"
#include "support_ledger.h"
#include "support_toy.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static _Alignas(64) uint8_t bytes[1 << 20];
static size_t size;
static EngineHeader header;

static void read_engine(const Toy *toy) {
    Source source;
    toy_write(toy, "toy.engine");
    assert_ok(source_open(&source, "toy.engine", NULL));
    size = source.size;
    assert_true(size <= sizeof bytes);
    assert_ok(source_read(&source, 0, bytes, size, NULL));
    assert_ok(engine_header_read(&source, &header, NULL));
    source_close(&source);
}

// Makes the header's checksum fit its bytes again.
static void seal_header(void) {
    size_t end = ENGINE_PREAMBLE_BYTES + (size_t)load_u32(bytes + 24) * SECTION_ENTRY_BYTES;
    store_u32(bytes + 12, checksum_extend(checksum_extend(0, bytes, 12), bytes + 16, end - 16));
}

static void assert_refused(const void *data, size_t data_size, const char *cause,
                           const char *remedy) {
    thimble_engine *engine = NULL;
    thimble_error error;
    assert_int_equal(thimble_engine_load_bytes(data, data_size, NULL, &engine, &error),
                     THIMBLE_ERROR_ENGINE);
    assert_null(engine);
    assert_contains(error.message, cause);
    assert_contains(error.message, remedy);
}

static void run_and_destroy(const Toy *toy, thimble_engine *engine) {
    thimble_context *context = create_context(engine, NULL);
    assert_toy_runs(toy, context, 3, 40);
    thimble_context_destroy(context);
    thimble_engine_destroy(engine);
}

static void engines_load_from_descriptors_and_bytes(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    toy.spare_weights = 150000; // several upload windows
    read_engine(&toy);
    thimble_engine *engine = NULL;
    int descriptor = open("toy.engine", O_RDONLY);
    assert_ok(thimble_engine_load_descriptor(descriptor, NULL, &engine, NULL));
    close(descriptor);
    run_and_destroy(&toy, engine);

    assert_ok(thimble_engine_load_bytes(bytes, size, NULL, &engine, NULL));
    run_and_destroy(&toy, engine);

    thimble_error error;
    memmove(bytes + 4, bytes, size);
    assert_int_equal(thimble_engine_load_bytes(bytes + 4, size, NULL, &engine, &error),
                     THIMBLE_ERROR_ARGUMENT);
    assert_contains(error.message, "must be aligned");
}

static void an_engine_outlives_the_replacement_of_its_file(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    thimble_engine *engine = toy_load(&toy, NULL);
    Toy other = toy;
    other.spare_weights = 7;
    toy_write(&other, "toy.engine");
    assert_ok(thimble_engine_release_device(engine, NULL));
    run_and_destroy(&toy, engine);
}

static void other_files_are_named_for_what_they_are(void **state) {
    (void)state;
    static const char pointer[] = "version https://git-lfs.github.com/spec/v1\noid sha256:";
    assert_refused("", 0, "is empty", "rebuild");
    assert_refused("ftrt\0\0\0\0", 8, "is a TensorRT engine", "thimble build");
    assert_refused("ptrt\0\0\0\0", 8, "is a TensorRT engine", "thimble build");
    assert_refused("\x08\x08\x12\x07pytorch", 11, "is an ONNX model", "thimble build");
    assert_refused(pointer, sizeof pointer, "Git LFS pointer", "git lfs pull");
    assert_refused("\x89PNG\r\n\x1a\n", 8, "is not a Thimble engine", "thimble build");
}

static void a_newer_format_says_so(void **state) {
    (void)state;
    Toy toy = toy_example(THIMBLE_DEVICE_CPU);
    read_engine(&toy);
    store_u32(bytes + 8, ENGINE_FORMAT_VERSION + 1);
    assert_refused(bytes, size, "is damaged", "rebuild");
    seal_header();
    assert_refused(bytes, size, "made by a newer Thimble", "Upgrade");
}

static void only_optional_sections_may_be_unknown(void **state) {
    (void)state;
    Toy toy = toy_example(THIMBLE_DEVICE_CPU);
    read_engine(&toy);
    uint8_t *entry = bytes + ENGINE_HEADER_BYTES;
    store_u32(bytes + 24, SECTION_KIND_COUNT + 1);
    memcpy(entry, "Note", 4);
    store_u64(entry + 8, SECTION_ALIGNMENT);
    seal_header();
    assert_refused(bytes, size, "does not know", "Upgrade");

    entry[0] = 'n';
    seal_header();
    thimble_engine *engine = NULL;
    assert_ok(thimble_engine_load_bytes(bytes, size, NULL, &engine, NULL));
    run_and_destroy(&toy, engine);
}

static void an_engine_cut_anywhere_is_refused(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    read_engine(&toy);
    for (size_t cut = 1; cut < size; cut++) {
        assert_refused(bytes, cut, "is cut short", "Copy it again");
    }
}

static bool is_in_section(size_t offset, SectionKind kind) {
    return offset - header.sections[kind].offset < header.sections[kind].size;
}

static void every_flipped_byte_is_refused_unless_it_is_padding(void **state) {
    (void)state;
    Toy toy = toy_example(device_under_test());
    toy.spare_weights = 3;
    read_engine(&toy);
    Ledger ledger = {0};
    thimble_engine_options options = {.allocator = ledger_allocator(&ledger)};
    for (size_t offset = 0; offset < size; offset++) {
        bool is_code = is_in_section(offset, SECTION_CODE);
        bool is_padding = offset >= ENGINE_HEADER_BYTES && !is_code &&
                          !is_in_section(offset, SECTION_WEIGHTS) &&
                          !is_in_section(offset, SECTION_PLAN);
        if ((is_code || is_padding) && offset % 101 != 0) {
            continue; // these reach the driver, which is slow
        }
        bytes[offset] ^= 1U << offset % 8;
        thimble_engine *engine = NULL;
        assert_int_equal(thimble_engine_load_bytes(bytes, size, &options, &engine, NULL),
                         is_padding ? THIMBLE_OK : THIMBLE_ERROR_ENGINE);
        thimble_engine_destroy(engine);
        assert_ledger_is_empty(&ledger);
        bytes[offset] ^= 1U << offset % 8;
    }
}

static void count_step(void *user, const thimble_step_info *step) {
    *(size_t *)user += strlen(step->name) + strlen(step->kernel) + (size_t)step->node_count;
}

static void count_buffer(void *user, const thimble_buffer_info *buffer) {
    *(size_t *)user += strlen(buffer->name);
}

// Returns whether the plan was accepted. The sanitizers judge what is then done with it.
static bool describe_with_right_checksums(void) {
    Section *plan = &header.sections[SECTION_PLAN];
    plan->checksum = checksum_extend(0, bytes + plan->offset, plan->size);
    engine_header_encode(&header, bytes);
    thimble_engine *engine = NULL;
    thimble_engine_options options = {.plan_only = true};
    thimble_status status = thimble_engine_load_bytes(bytes, size, &options, &engine, NULL);
    if (status != THIMBLE_OK) {
        assert_int_equal(status, THIMBLE_ERROR_ENGINE);
        return false;
    }
    size_t visited = 0;
    thimble_shape shape = toy_shape(3, 21);
    thimble_memory memory;
    thimble_prediction_details details = {
        .visit_step = count_step, .visit_buffer = count_buffer, .user = &visited};
    thimble_usage usage = {.input_shapes = &shape, .threads = 1};
    thimble_engine_predict(engine, &usage, &memory, &details, NULL);
    usage = (thimble_usage){.threads = 1, .reserved = true};
    thimble_engine_predict(engine, &usage, &memory, &details, NULL);
    thimble_engine_destroy(engine);
    return true;
}

static void a_changed_plan_with_right_checksums_is_refused_or_harmless(void **state) {
    (void)state;
    static const uint8_t flips[] = {0x01, 0x02, 0x80, 0xff};
    Toy toy = toy_example(device_under_test());
    toy.steps[2].right = TOY_ROWS;
    toy.steps[3].right = TOY_STREAMED;
    toy.table_rows = 8;
    toy.budget = 1 << 20;
    toy.column_multiple = 3;
    toy.profile_count = 1;
    toy.profiles[0] = (ToyProfile){1, 8, 60};
    read_engine(&toy);
    uint8_t *plan = bytes + header.sections[SECTION_PLAN].offset;
    size_t accepted = 0;
    size_t plan_size = header.sections[SECTION_PLAN].size;
    for (size_t i = 0; i < plan_size * COUNT_OF(flips); i++) {
        plan[i / COUNT_OF(flips)] ^= flips[i % COUNT_OF(flips)];
        accepted += describe_with_right_checksums();
        plan[i / COUNT_OF(flips)] ^= flips[i % COUNT_OF(flips)];
    }
    assert_in_range(accepted, 1, plan_size * COUNT_OF(flips) - 1);
}

static PlanBuffer *first_arena_buffer(Plan *plan) {
    PlanBuffer *buffer = (PlanBuffer *)plan->programs[0].buffers;
    while (buffer->kind != BUFFER_ARENA) {
        buffer++;
    }
    return buffer;
}

static void end_a_buffer_early(Plan *plan) {
    first_arena_buffer(plan)->last_step = 1;
}

static void move_the_weights(Plan *plan) {
    ((PlanBuffer *)plan->programs[0].buffers)[2].position = WEIGHT_ALIGNMENT;
}

static void stretch_the_repeat(Plan *plan) {
    ((PlanStep *)plan->programs[0].steps)[2].body_steps = 3;
}

// The second step's result would then be dead for part of each round.
static void take_the_last_step_into_the_repeat(Plan *plan) {
    ((PlanStep *)plan->programs[0].steps)[2].body_steps = 2;
}

static void make_a_size_use_itself(Plan *plan) {
    ((PlanSize *)plan->sizes)[2].arguments[0] = 2;
}

static void size_a_buffer_by_the_round(Plan *plan) {
    SizeId id = 0;
    while (plan->sizes[id].op != OP_SYMBOL || plan->sizes[id].value.integer != 2) {
        id++;
    }
    first_arena_buffer(plan)->bytes = id;
}

static void an_invalid_plan_is_not_written_and_the_old_file_stays(void **state) {
    (void)state;
    static const struct {
        void (*tamper)(Plan *plan);
        const char *message;
    } cases[] = {
        {end_a_buffer_early, "outside its lifetime"},
        {move_the_weights, "buffer 2 is out of range"},
        {stretch_the_repeat, "is too long"},
        {take_the_last_step_into_the_repeat, "outside its lifetime"},
        {make_a_size_use_itself, "uses a later size"},
        {size_a_buffer_by_the_round, "buffer 3 has no size"},
    };
    scratch_write("toy.engine", "old");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Toy toy = toy_example(THIMBLE_DEVICE_CPU);
        toy.tamper = cases[i].tamper;
        thimble_error error;
        assert_int_equal(toy_try_write(&toy, "toy.engine", &error), THIMBLE_ERROR_INTERNAL);
        assert_contains(error.message, cases[i].message);
        assert_file_holds("toy.engine", "old");
        assert_int_equal(count_directory_entries("."), 1);
    }
}

static void the_writer_refuses_to_go_back(void **state) {
    (void)state;
    EngineWriter *writer = NULL;
    PlanImage image;
    assert_ok(engine_writer_open("toy.engine", &writer, NULL));
    assert_ok(engine_writer_add_weights(writer, 256, "abcd", 4, NULL));
    assert_int_equal(engine_writer_add_weights(writer, 0, "a", 1, NULL), THIMBLE_ERROR_INTERNAL);
    assert_int_equal(engine_writer_add_code(writer, "a", 1, &image, NULL), THIMBLE_ERROR_INTERNAL);
    engine_writer_close(writer);
    assert_int_equal(count_directory_entries("."), 0);
}

static int64_t size_of_file(int descriptor) {
    return lseek(descriptor, 0, SEEK_END);
}

static void a_sealed_engine_can_be_read_and_sealed_again_before_it_is_published(void **state) {
    (void)state;
    PlanTarget target = {0};
    PlanProgram program = {0};
    PlanSize unused[100] = {{.op = OP_CONSTANT}};
    for (size_t i = 1; i < COUNT_OF(unused); i++) {
        unused[i] = unused[0];
    }
    Plan plan = {.device = THIMBLE_DEVICE_CPU,
                 .precision = THIMBLE_PRECISION_FP32,
                 .size_count = COUNT_OF(unused),
                 .sizes = unused,
                 .profile_count = 1,
                 .target_count = 1,
                 .targets = &target,
                 .programs = &program};
    EngineWriter *writer = NULL;
    thimble_engine *engine = NULL;
    int descriptor = -1;
    assert_ok(engine_writer_open("toy.engine", &writer, NULL));
    assert_int_equal(engine_writer_commit(writer, NULL), THIMBLE_ERROR_INTERNAL);
    assert_ok(engine_writer_seal(writer, &plan, &descriptor, NULL));
    assert_ok(thimble_engine_load_descriptor(descriptor, NULL, &engine, NULL));
    thimble_engine_destroy(engine);
    int64_t first_size = size_of_file(descriptor);

    plan.size_count = 0;
    assert_ok(engine_writer_seal(writer, &plan, &descriptor, NULL));
    assert_true(size_of_file(descriptor) < first_size);
    assert_int_equal(access("toy.engine", F_OK), -1);
    assert_ok(engine_writer_commit(writer, NULL));
    engine_writer_close(writer);
    assert_ok(thimble_engine_load("toy.engine", NULL, &engine, NULL));
    thimble_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(engines_load_from_descriptors_and_bytes),
        ON_BOTH_DEVICES(an_engine_outlives_the_replacement_of_its_file),
        SCRATCH_TEST(other_files_are_named_for_what_they_are),
        SCRATCH_TEST(a_newer_format_says_so),
        SCRATCH_TEST(only_optional_sections_may_be_unknown),
        ON_BOTH_DEVICES(an_engine_cut_anywhere_is_refused),
        ON_BOTH_DEVICES(every_flipped_byte_is_refused_unless_it_is_padding),
        ON_BOTH_DEVICES(a_changed_plan_with_right_checksums_is_refused_or_harmless),
        SCRATCH_TEST(an_invalid_plan_is_not_written_and_the_old_file_stays),
        SCRATCH_TEST(the_writer_refuses_to_go_back),
        SCRATCH_TEST(a_sealed_engine_can_be_read_and_sealed_again_before_it_is_published),
    };
    return cmocka_run_group_tests(tests, toy_open_gpu, toy_close_gpu);
}
