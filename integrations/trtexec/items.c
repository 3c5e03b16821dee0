#include "items.h"

#include "arguments/shapes.h"
#include "arguments/wrong.h"
#include "base/text.h"
#include "io_formats.h"

#include <string.h>

// A name may hold colons, so the value starts at the last one, or else after the closing quote.
static char *find_separator(char *text, ItemRole role) {
    char sign = role == ROLE_BOUND ? '=' : ':';
    if (text[0] == '\'') {
        char *quote = strchr(text + 1, '\'');
        return quote && quote[1] == sign ? quote + 1 : NULL;
    }
    char *colon = strrchr(text, sign);
    bool ends_drive_letter = role == ROLE_INPUT_FILE && colon && colon - text > 2 &&
                             colon[-2] == ':' && colon[1] == '\\';
    return ends_drive_letter ? colon - 2 : colon;
}

static thimble_status parse_named(Item *item, char *text, thimble_error *error) {
    char *separator = find_separator(text, item->role);
    if (!separator || separator == text) {
        return WRONG(error, "\"%s\" is not %s", text,
                     item->role == ROLE_BOUND ? "NAME=MAX" : "NAME:VALUE");
    }
    *separator = '\0';
    if (text[0] == '\'') {
        separator[-1] = '\0';
        text++;
    }
    item->name = text;
    item->value = separator + 1;
    if (strchr(text, '*') != strrchr(text, '*')) {
        return WRONG(error, "\"%s\" has more than one *", text);
    }
    if (item->role <= ROLE_RUN_SHAPE && *item->value && !shape_parse(item->value, &item->shape)) {
        return WRONG(error, "\"%s\" is not a shape such as 1x3x224x224 or scalar", item->value);
    }
    return THIMBLE_OK;
}

thimble_status items_parse(Settings *settings, ItemRole role, char *list, thimble_error *error) {
    while (list) {
        char *text = cut_at(&list, ',');
        Item *item = &settings->items[settings->item_count];
        *item = (Item){.role = role};
        if (role <= ROLE_MAX_SHAPE) {
            item->profile = settings->current_profile;
        }
        bool is_format = role == ROLE_INPUT_FORMAT || role == ROLE_OUTPUT_FORMAT;
        TRY(is_format ? format_parse(item, text, error) : parse_named(item, text, error));
        settings->item_count++;
    }
    return THIMBLE_OK;
}

bool name_matches(const char *name, const char *pattern) {
    const char *star = strchr(pattern, '*');
    if (!star) {
        return strcmp(name, pattern) == 0;
    }
    size_t head = (size_t)(star - pattern);
    size_t tail = strlen(star + 1);
    size_t length = strlen(name);
    return length >= head + tail && strncmp(name, pattern, head) == 0 &&
           strcmp(name + length - tail, star + 1) == 0;
}

const Item *find_item(const Settings *settings, ItemRole role, int profile, const char *name) {
    const Item *by_pattern = NULL;
    for (int i = settings->item_count - 1; i >= 0; i--) {
        const Item *item = &settings->items[i];
        if (item->role != role || item->profile != profile) {
            continue;
        }
        if (strcmp(item->name, name) == 0) {
            return item;
        }
        if (!by_pattern && name_matches(name, item->name)) {
            by_pattern = item;
        }
    }
    return by_pattern;
}

int count_items(const Settings *settings, ItemRole role) {
    int count = 0;
    for (int i = 0; i < settings->item_count; i++) {
        count += settings->items[i].role == role;
    }
    return count;
}

thimble_status check_item_names(const Settings *settings, ItemRole role, const thimble_port *inputs,
                                int count, thimble_error *error) {
    for (int i = 0; i < settings->item_count; i++) {
        const Item *item = &settings->items[i];
        bool is_fine = item->role != role;
        for (int k = 0; k < count && !is_fine; k++) {
            is_fine = name_matches(inputs[k].name, item->name);
        }
        if (!is_fine) {
            int index = 0;
            return find_port(inputs, count, item->name, &index, error);
        }
    }
    return THIMBLE_OK;
}
