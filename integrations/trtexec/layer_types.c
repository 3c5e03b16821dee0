#include "layer_types.h"

#include "console.h"
#include "items.h"

#include <stdlib.h>
#include <string.h>

// A node with several outputs has their types joined by +.
static bool asks_for_fp32(const Item *item) {
    return item->role == ROLE_LAYER_TYPE && strstr(item->value, "fp32");
}

// In trtexec's names only * is special.
static char *shell_pattern(const char *name) {
    char *pattern = calloc(2 * strlen(name) + 1, 1);
    for (char *next = pattern; pattern && *name; name++) {
        if (strchr("?[\\", *name)) {
            *next++ = '\\';
        }
        *next++ = *name;
    }
    return pattern;
}

// Why an entry that does not ask for FP32 cannot be honoured, or NULL if it can.
static const char *find_obstacle(const Settings *settings, const Item *item) {
    if (strcmp(item->value, "int32") == 0 || strcmp(item->value, "int64") == 0) {
        say_warning("%s:%s has no effect: integers keep the model's types", item->name,
                    item->value);
        return NULL;
    }
    if (strncmp(item->value, "fp16", strlen("fp16")) != 0) {
        return "a layer can be given only fp32 or fp16";
    }
    if (!has_flag(settings, THIMBLE_TRT_FP16)) {
        return "it needs --fp16";
    }
    for (const Item *earlier = settings->items; earlier < item; earlier++) {
        if (asks_for_fp32(earlier) &&
            (name_matches(item->name, earlier->name) || name_matches(earlier->name, item->name))) {
            return "an earlier entry keeps it in fp32, and a later one cannot undo that";
        }
    }
    return NULL;
}

static thimble_status take_item(Fp32Patterns *patterns, const Settings *settings, const Item *item,
                                thimble_error *error) {
    if (asks_for_fp32(item)) {
        char *pattern = shell_pattern(item->name);
        patterns->items[patterns->count++] = pattern;
        return pattern ? THIMBLE_OK : FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    const char *obstacle = find_obstacle(settings, item);
    if (obstacle && settings->constraints == CONSTRAINTS_OBEY) {
        return FAIL(error, THIMBLE_ERROR_UNSUPPORTED, "%s:%s cannot be obeyed: %s", item->name,
                    item->value, obstacle);
    }
    if (obstacle) {
        say_warning("%s:%s has no effect: %s", item->name, item->value, obstacle);
    }
    return THIMBLE_OK;
}

thimble_status fp32_patterns_collect(Fp32Patterns *patterns, const Settings *settings,
                                     thimble_error *error) {
    int count = count_items(settings, ROLE_LAYER_TYPE);
    if (count == 0) {
        return THIMBLE_OK;
    }
    if (settings->constraints == CONSTRAINTS_NONE) {
        say_warning("The types of layers have no effect without --precisionConstraints=obey or "
                    "prefer");
        return THIMBLE_OK;
    }
    patterns->items = (char **)calloc((size_t)count, sizeof *patterns->items);
    if (!patterns->items) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    for (int i = 0; i < settings->item_count; i++) {
        if (settings->items[i].role == ROLE_LAYER_TYPE) {
            TRY(take_item(patterns, settings, &settings->items[i], error));
        }
    }
    return THIMBLE_OK;
}

void fp32_patterns_release(Fp32Patterns *patterns) {
    for (int i = 0; i < patterns->count; i++) {
        free(patterns->items[i]);
    }
    free((void *)patterns->items);
}
