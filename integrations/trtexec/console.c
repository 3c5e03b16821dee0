#include "console.h"

#include "base/system.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

static bool is_verbose;
static Monitor line_lock = MONITOR_INITIALIZER;

static void begin(FILE *stream, char severity) {
    monitor_lock(&line_lock);
    time_t now = time(NULL);
    const struct tm *local = localtime(&now);
    char stamp[64] = "";
    if (local) {
        strftime(stamp, sizeof stamp, "%m/%d/%Y-%H:%M:%S", local);
    }
    fprintf(stream, "[%s] [%c] ", stamp, severity);
}

// Scripts follow the log through a pipe while the program runs.
static void end(FILE *stream) {
    fputc('\n', stream);
    fflush(stream);
    monitor_unlock(&line_lock);
}

static void print_line(FILE *stream, char severity, const char *format, va_list list) {
    begin(stream, severity);
    vfprintf(stream, format, list);
    end(stream);
}

void say(const char *format, ...) {
    va_list list;
    va_start(list, format);
    print_line(stdout, 'I', format, list);
    va_end(list);
}

void say_warning(const char *format, ...) {
    va_list list;
    va_start(list, format);
    print_line(stderr, 'W', format, list);
    va_end(list);
}

void say_error(const char *format, ...) {
    va_list list;
    va_start(list, format);
    print_line(stderr, 'E', format, list);
    va_end(list);
}

void begin_line(void) {
    begin(stdout, 'I');
}

void end_line(void) {
    end(stdout);
}

thimble_error with_switches(const char *message) {
    static const char *const SPELLINGS[][2] = {
        {"`budget`", "--budget"},
        {"`budget=min`", "--budget=min"},
        {"`bounds`", "--bound"},
        {"`bounds=", "--bound="}, // its value runs to the next mark
        {"`device=cpu`", "--device=cpu"},
        {"`precision=fp16`", "--fp16"},
        {"`precision=bf16`", "--bf16"},
        {"`precision=int8`", "--int8"},
        {"`calibration_cache`", "--calib"},
        {"`keep_fp32`", "--layerPrecisions"},
        {"`scratch_limit`", "--workspace"},
        {"`shapes`", "--optShapes"},
        {"`profiles`", "--minShapes, --optShapes and --maxShapes"},
        {"`plugins`", "--staticPlugins"},
    };
    thimble_error result = {0};
    while (*message) {
        const char *const *found = NULL;
        for (size_t i = 0; i < COUNT_OF(SPELLINGS); i++) {
            found = starts_with(message, SPELLINGS[i][0]) ? SPELLINGS[i] : found;
        }
        int length = (int)(found ? strlen(found[0]) : 1 + strcspn(message + 1, "`"));
        error_append(&result, "%.*s", found ? (int)strlen(found[1]) : length,
                     found ? found[1] : message);
        message += length;
        if (found && message[-1] != '`') {
            length = (int)strcspn(message, "`");
            error_append(&result, "%.*s", length, message);
            message += length + (message[length] != '\0');
        }
    }
    return result;
}

static void write_message(void *user, thimble_log_level level, const char *message) {
    (void)user;
    const thimble_error respelled = with_switches(message);
    message = respelled.message;
    if (level == THIMBLE_LOG_WARNING) {
        say_warning("[Thimble] %s", message);
    } else if (level == THIMBLE_LOG_INFO) {
        say("[Thimble] %s", message);
    } else if (is_verbose) {
        begin(stdout, 'V');
        printf("[Thimble] %s", message);
        end(stdout);
    }
}

const thimble_logger CONSOLE_LOGGER = {.write = write_message};

void console_set_verbose(bool verbose) {
    is_verbose = verbose;
}
