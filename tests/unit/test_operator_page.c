// Prints docs/operators.md from the operator table, and checks that the file is current.
// `test_operator_page --print > docs/operators.md` renews it.
#include "builder/onnx/operators.h"
#include "support_scratch.h"

#include <stdio.h>
#include <string.h>

static const char INTRODUCTION[] =
    "# Operators\n"
    "\n"
    "Thimble runs the operators below on both back ends, at opsets %d to %d, each with the "
    "meaning\n"
    "that it had in the model's opset. Functions defined inside a model are written out in place.\n"
    "A model with any other operator is refused, with a list of them all. So is any attribute "
    "that\n"
    "is not listed here. Nodes that no output depends on are ignored.\n"
    "\n"
    "## What holds for all of them\n"
    "\n"
    "- Tensors have up to %d axes. Their types are bool, the signed and unsigned integers of 8 to\n"
    "  64 bits, float16, bfloat16, float32 and float64. There are no strings, sparse tensors,\n"
    "  8-bit floats or types under 8 bits, except [int4 and uint4](int4.md) inside a model.\n"
    "- [Sequences, optionals, and ranks that vary](control-flow.md) have a page of their own.\n"
    "- A size, such as the second input of `Reshape`, may be a constant, follow from the inputs'\n"
    "  shapes, or [come from data](sizes.md). A value that decides an axis or a rank, such as the\n"
    "  second input of `ReduceSum`, must be known when building, so such an input needs `--pin`.\n"
    "- An index that is out of range is an error that names the node: when building if it is\n"
    "  constant, and otherwise when running.\n"
    "- Weights may be in other files, but only within the model's folder.\n"
    "- Where ONNX Runtime departs from the standard, Thimble keeps to the standard. A `Loop` with "
    "no\n"
    "  condition among its inputs ignores that of its body, unless nothing else could end it.\n"
    "  A `Resize` that keeps a size still applies its scale. A `Resize` of integers rounds to the "
    "nearest.\n"
    "- NaN passes through `Max`, `Min`, `Clip`, pooling and reductions, and `ArgMax` takes it for "
    "the\n"
    "  greatest. From opset 11 on, a `Clip` leaves infinity alone on a side that has no bound.\n"
    "  Interpolation reads no pixel whose weight is 0. The sign of a zero may differ after `Max`,\n"
    "  `Min` or adding a constant 0. The standard gives NaN no quantised value, so rely on none.\n"
    "- `TopK` and `Unique` put NaN above every number, and ties go to the lower index.\n"
    "  `NonMaxSuppression` works in FP32, and never picks a box whose score is NaN.\n"
    "- In a model that has an `Atan`, parts of a real signal's `STFT` that are exactly 0 become\n"
    "  tiny. PyTorch's exported `angle` then gives what PyTorch does: pi and not -pi for a\n"
    "  negative real bin, and 0 and not NaN for silence.\n"
    "- A file that ONNX Runtime's optimiser has fused gets the kernels of the plain one. One that\n"
    "  was saved for a particular processor, with `com.microsoft.nchwc`, is refused.\n"
    "- Random operators draw anew in each run and each round of a loop. The caller can\n"
    "  [set the seed](c-api.md#random-numbers), which restarts them all. A node with a `seed`\n"
    "  follows that in place of the caller's. The numbers are not ONNX Runtime's.\n"
    "\n"
    "In the tables, a row holds from its opset until the next row of the same operator. Inputs in\n"
    "capitals must all have the same type, `?` marks an optional one and `*` any number of them.\n"
    "A *value* is a tensor, a sequence or an optional.\n"
    "\n"
    "This page is printed from the table in `src/builder/onnx/ops/`, by\n"
    "`build/tests/test_operator_page --print > docs/operators.md`.\n";

static void append_list(Text *page, const char *words) {
    for (const char *c = words; c && *c; c++) {
        if (*c == ' ') {
            text_append(page, ",");
        }
        text_append(page, *c == '*' ? "\\%c" : "%c", *c);
    }
    text_append(page, words && *words ? " | " : "| ");
}

static void append_family(Text *page, const OperatorFamily *family) {
    text_append(page, "\n## %s\n\n", family->title);
    if (family->ignores_domain) {
        text_append(page, "These may be in any domain, or in none.\n\n");
    }
    text_append(page, "| Operator | From opset | Inputs | Attributes | Limits |\n");
    text_append(page, "|---|---|---|---|---|\n");
    for (size_t i = 0; i < family->row_count; i++) {
        const Operator *row = &family->rows[i];
        text_append(page, "| `%s` | %d | ", row->name, (int)row->since);
        append_list(page, row->inputs);
        append_list(page, row->attributes);
        text_append(page, "%s%s|\n", row->limits ? row->limits : "", row->limits ? " " : "");
    }
}

static const char *print_page(Work *work) {
    Text page = {work};
    text_append(&page, INTRODUCTION, OLDEST_OPSET, NEWEST_OPSET, MAX_RANK);
    for (const OperatorFamily *const *family = OPERATOR_FAMILIES; *family; family++) {
        append_family(&page, *family);
    }
    return text_string(&page);
}

static void the_page_is_current(void **state) {
    (void)state;
    Work *work = work_create(NULL);
    assert_non_null(work);
    const char *page = print_page(work);
    int root_length = (int)(strlen(__FILE__) - strlen("tests/unit/test_operator_page.c"));
    FILE *file = fopen(work_format(work, "%.*sdocs/operators.md", root_length, __FILE__), "rb");
    assert_non_null(file);
    char *written = WORK_NEW(work, char, strlen(page) + 2);
    size_t length = fread(written, 1, strlen(page) + 1, file);
    fclose(file);
    bool is_current = length == strlen(page) && strcmp(written, page) == 0;
    work_destroy(work);
    if (!is_current) {
        fail_msg("renew it with: test_operator_page --print > docs/operators.md");
    }
}

// A row that is out of order, or in two families, would be hidden by another.
static void every_row_can_be_found(void **state) {
    (void)state;
    for (const OperatorFamily *const *family = OPERATOR_FAMILIES; *family; family++) {
        for (size_t i = 0; i < (*family)->row_count; i++) {
            const Operator *row = &(*family)->rows[i];
            assert_in_range(row->since, 1, NEWEST_OPSET);
            assert_ptr_equal(find_operator(row->name, row->since), row);
        }
    }
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--print") == 0) {
        Work *work = work_create(NULL);
        if (!work) {
            return 1;
        }
        fputs(print_page(work), stdout);
        work_destroy(work);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_page_is_current),
        cmocka_unit_test(every_row_can_be_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
