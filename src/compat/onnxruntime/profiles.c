#include "compat/onnxruntime/profiles.h"

#include "base/status.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    POINTS = 3 // min, opt and max
};

typedef struct Listed {
    const char *name;
    int point;
    int profile;
    thimble_shape shape;
} Listed;

typedef struct Lists {
    char *text;    // the three, cut up
    char *profile; // as the setting takes it
    Listed *items;
    int count;
} Lists;

static const Listed *find(const Lists *lists, const char *name, int point, int profile) {
    for (const Listed *item = lists->items; item < lists->items + lists->count; item++) {
        if (item->point == point && item->profile == profile && strcmp(item->name, name) == 0) {
            return item;
        }
    }
    return NULL;
}

static thimble_status read_list(Lists *lists, int point, char *list, thimble_error *error) {
    static const char *const NAMES[POINTS] = {"min", "opt", "max"};
    while (list && *list) {
        Listed item = {.point = point};
        thimble_shape_range range;
        if (thimble_named_shape_from_text(&list, ':', false, &item.name, &range, NULL) !=
            THIMBLE_OK) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "trt_profile_%s_shapes is wrong; write it as in x:1x3x224x224,y:1x8",
                        NAMES[point]);
        }
        item.shape = range.opt;
        while (find(lists, item.name, point, item.profile)) {
            item.profile++;
        }
        lists->items[lists->count++] = item;
    }
    return THIMBLE_OK;
}

static char *write_shape(char *end, char before, const thimble_shape *shape) {
    end += sprintf(end, "%c%s", before, shape->rank ? "" : "scalar");
    for (int axis = 0; axis < shape->rank; axis++) {
        end += sprintf(end, "%s%" PRId64, axis ? "x" : "", shape->dims[axis]);
    }
    return end;
}

// Leaves the text empty after the last profile.
static thimble_status write_profile(const Lists *lists, int profile, thimble_error *error) {
    char *end = lists->profile;
    *end = '\0';
    for (const Listed *item = lists->items; item < lists->items + lists->count; item++) {
        for (int point = 0; item->profile == profile && point < POINTS; point++) {
            const Listed *other = find(lists, item->name, point, profile);
            if (!other) {
                return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                            "trt_profile_min_shapes, _opt_shapes and _max_shapes must name the "
                            "same inputs equally often");
            }
            if (item->point == 0 && point == 0) {
                end += sprintf(end, "%s'%s'", end > lists->profile ? "," : "", item->name);
            }
            if (item->point == 0) {
                end = write_shape(end, point ? ':' : '=', &other->shape);
            }
        }
    }
    return THIMBLE_OK;
}

static thimble_status add_profiles(Lists *lists, const char *const given[POINTS],
                                   thimble_settings *settings, thimble_error *error) {
    char *copy = lists->text;
    for (int point = 0; point < POINTS; point++) {
        size_t size = strlen(given[point]) + 1;
        TRY(read_list(lists, point, memcpy(copy, given[point], size), error));
        copy += size;
    }
    for (int profile = 0;; profile++) {
        TRY(write_profile(lists, profile, error));
        if (!lists->profile[0]) {
            return THIMBLE_OK;
        }
        TRY(thimble_settings_set(settings, "profiles", lists->profile, error));
    }
}

thimble_status add_listed_profiles(const char *const lists[3], thimble_settings *settings,
                                   thimble_error *error) {
    // An entry has at least three letters, and gains no more than its quotes when it is rewritten.
    size_t size = strlen(lists[0]) + strlen(lists[1]) + strlen(lists[2]) + POINTS;
    Lists read = {malloc(size), malloc(2 * size), calloc(size / 3, sizeof(Listed))};
    thimble_status status = read.text && read.profile && read.items
                                ? add_profiles(&read, lists, settings, error)
                                : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    free(read.text);
    free(read.profile);
    free(read.items);
    return status;
}
