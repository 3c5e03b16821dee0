#include "arguments/mentions.h"

#include "arguments/flags.h"
#include "base/text.h"

#include <string.h>

// What a shell takes as it is.
static const char PLAIN[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/";

// `mention` is what follows a backtick.
static const Flag *flag_for(const char *mention) {
    size_t length = strcspn(mention, "=`");
    for (const Flag *flag = FLAGS; strchr(mention, '`') && flag < FLAGS + FLAG_COUNT; flag++) {
        if (flag->option && strlen(flag->option) == length && starts_with(mention, flag->option)) {
            return flag;
        }
    }
    return NULL;
}

Reworded with_flags(const char *message) {
    thimble_error result = {0};
    for (const char *tick; (tick = strchr(message, '`'));) {
        const Flag *flag = flag_for(tick + 1);
        error_append(&result, "%.*s", (int)(tick - message) + !flag, message);
        message = tick + 1;
        if (!flag) {
            continue;
        }
        const char *value = message + strlen(flag->option) + 1;
        message = strchr(message, '`') + 1;
        int length = (int)(message - 1 - value);
        if (length < 0 || !flag->value_name) {
            error_append(&result, "%s", flag->mention ? flag->mention : flag->name);
        } else {
            const char *quote = length > 0 && (int)strspn(value, PLAIN) == length ? "" : "'";
            error_append(&result, "%s %s%.*s%s", flag->name, quote, length, value, quote);
        }
    }
    error_append(&result, "%s", message);
    Reworded written;
    memcpy(written.text, result.message, sizeof written.text);
    return written;
}
