// The public calls that read and write sizes, devices and named shapes.
#include "base/text.h"
#include "base/options.h"
#include "base/shape.h"
#include "base/values.h"

#include <string.h>

enum {
    MAX_ORDINAL = 1023
};

thimble_status thimble_size_from_text(const char *text, int64_t *bytes, thimble_error *error) {
    CHECK_NOT_NULL(text, error);
    CHECK_NOT_NULL(bytes, error);
    if (!size_parse(text, bytes)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "\"%s\" is not a size; give bytes, or one such as 40MiB, 1.5GiB or 500MB",
                    text);
    }
    return THIMBLE_OK;
}

const char *thimble_size_to_text(int64_t bytes, char text[THIMBLE_SIZE_TEXT_CAPACITY]) {
    const SizeText written = size_text(bytes);
    return memcpy(text, written.text, sizeof written.text);
}

thimble_status thimble_device_from_text(const char *text, thimble_device *device, int *gpu,
                                        thimble_error *error) {
    CHECK_NOT_NULL(text, error);
    CHECK_NOT_NULL(device, error);
    CHECK_NOT_NULL(gpu, error);
    const char *colon = strchr(text, ':');
    int number = 0;
    bool is_numbered = colon && count_parse(colon + 1, 0, MAX_ORDINAL, &number);
    if (strcmp(text, "cpu") == 0) {
        *device = THIMBLE_DEVICE_CPU;
    } else if (is_numbered ? starts_with(text, "auto:") : strcmp(text, "auto") == 0) {
        *device = THIMBLE_DEVICE_AUTO;
    } else if (is_numbered ? starts_with(text, "cuda:") : strcmp(text, "cuda") == 0) {
        *device = THIMBLE_DEVICE_CUDA;
    } else {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "choose auto, cpu, cuda, or cuda:N for GPU number N");
    }
    *gpu = number;
    return THIMBLE_OK;
}

// ---- Named shapes ----

// The separator after a name in quotes, or NULL.
static char *end_of_quoted_name(char *entry, char separator) {
    char *quote = entry[0] == '\'' ? strstr(entry + 1, (char[]){'\'', separator, '\0'}) : NULL;
    return quote ? quote + 1 : NULL;
}

// An entry ends at a comma that comes after its separator and before a name. Others are in a shape.
static char *cut_entry(char **list, char separator) {
    char *entry = *list + strspn(*list, " ");
    char *next = end_of_quoted_name(entry, separator);
    next = next ? next : strchr(entry, separator);
    while (next && (next = strchr(next + 1, ','))) {
        char after_sizes =
            next[1 + strspn(next + 1, separator == ':' ? "0123456789" : "0123456789:")];
        if (after_sizes != ',' && after_sizes != '\0') {
            break;
        }
    }
    *list = next ? next + 1 : NULL;
    if (next) {
        *next = '\0';
    }
    return entry;
}

// Returns the shapes, or NULL. They never hold the separator, but a name such as "input:0" may, and
// may have a backslash before it.
static char *cut_name(char *entry, char separator, const char **name) {
    char *end = end_of_quoted_name(entry, separator);
    if (end) {
        end[-1] = '\0';
        *name = entry + 1;
        return end + 1;
    }
    end = strrchr(entry, separator);
    if (!end || end == entry) {
        return NULL;
    }
    char *kept = entry;
    for (const char *next = entry; next < end; next++) {
        if (next[0] != '\\' || next[1] != separator) {
            *kept++ = *next;
        }
    }
    *kept = '\0';
    *name = entry;
    return end + 1;
}

static bool parse_range(char *text, bool is_range, thimble_shape_range *range) {
    if (!text || !shape_parse(cut_at(&text, ':'), &range->min)) {
        return false;
    }
    range->opt = range->max = range->min;
    bool is_whole = !is_range || (text && shape_parse(cut_at(&text, ':'), &range->opt) && text &&
                                  shape_parse(cut_at(&text, ':'), &range->max));
    return is_whole && !text;
}

thimble_status thimble_named_shape_from_text(char **list, char separator, bool is_range,
                                             const char **name, thimble_shape_range *range,
                                             thimble_error *error) {
    if (!list || !*list || !separator || !name || !range) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the list and the results must not be NULL");
    }
    char *shapes = cut_name(cut_entry(list, separator), separator, name);
    if (parse_range(shapes, is_range, range)) {
        return THIMBLE_OK;
    }
    if (is_range) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "write NAME%cMIN:OPT:MAX for each input, as in x%c1x16:1x128:8x512", separator,
                    separator);
    }
    return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                "write the input's name and up to %d sizes, as in x%c1x3x224x224", THIMBLE_MAX_RANK,
                separator);
}
