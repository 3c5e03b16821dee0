#include "output/log.h"

#include "arguments/mentions.h"
#include "base/system.h"

#include <stdio.h>
#include <string.h>

static bool is_verbose;
static Notes notes;
static Monitor notes_lock = MONITOR_INITIALIZER; // the builder logs from its threads

static void keep_note(const char *line) {
    size_t used = strlen(notes.text);
    size_t length = strlen(line);
    if (strstr(notes.text, line)) {
        return; // a build that is tried again, with an input pinned, repeats itself
    }
    if (used + length < sizeof notes.text) {
        memcpy(notes.text + used, line, length + 1);
    } else {
        fputs(line, stderr);
    }
}

static void write_message(void *user, thimble_log_level level, const char *message) {
    (void)user;
    char line[2048];
    const char *kind = level == THIMBLE_LOG_WARNING ? "warning: " : "";
    snprintf(line, sizeof line, "thimble: %s%.2000s\n", kind, with_flags(message).text);
    if (is_verbose) {
        fputs(line, stderr);
    } else if (level != THIMBLE_LOG_VERBOSE) {
        monitor_lock(&notes_lock);
        keep_note(line);
        monitor_unlock(&notes_lock);
    }
}

const thimble_logger LOGGER = {.write = write_message};

void log_set_verbose(bool verbose) {
    is_verbose = verbose;
}

Notes *log_notes(void) {
    return &notes;
}

void log_print_notes(void) {
    fputs(notes.text, stderr);
    notes.text[0] = '\0';
}
