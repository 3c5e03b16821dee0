#include "builder/targets/cuda/tuning/timing_cache.h"

#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static const char HEADING[] = "thimble timings 1";
static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

enum {
    LARGEST_FILE = 64 << 20,
    LARGEST_NUMBER = 9999
};

static char *read_text(Work *work, const char *path) {
    Source source;
    thimble_error *error = work_error(work);
    work_check(work, source_open(&source, path, error));
    size_t size = source.size <= LARGEST_FILE ? (size_t)source.size : 0;
    source_close(&source);

    // Allocating may fail the build, which must not leave the file open.
    char *text = work_allocate(work, size + 1, 1);
    work_check(work, source_open(&source, path, error));
    thimble_status status = source_read(&source, 0, text, size, error);
    source_close(&source);
    work_check(work, status);
    return text;
}

// Returns 0 unless the field is a positive number.
static int parse_count(const char *field) {
    char *end = NULL;
    long number = field ? strtol(field, &end, 10) : 0;
    return number > 0 && number <= LARGEST_NUMBER && !*end ? (int)number : 0;
}

// Editors and Git on Windows add a carriage return, and hands add spaces. Left in, either would
// silently make a tiling's name unknown.
static char *trim(char *text) {
    static const char BLANKS[] = " \t\r";
    if (!text) {
        return NULL;
    }
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1])) {
        text[--length] = '\0';
    }
    return text;
}

static bool parse_line(char *line, TimingEntry *timing) {
    timing->architecture = parse_count(trim(cut_at(&line, '\t')));
    timing->multiprocessors = parse_count(trim(cut_at(&line, '\t')));
    timing->problem = trim(cut_at(&line, '\t'));
    timing->tiling = trim(cut_at(&line, '\t'));
    return timing->architecture && timing->multiprocessors && timing->tiling && !line;
}

TimingCache timing_cache_read(Work *work, const char *path, bool may_be_absent) {
    TimingCache cache = {0};
    if (!path || (may_be_absent && !path_exists(path))) {
        return cache;
    }
    char *rest = read_text(work, path);
    rest += starts_with(rest, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    if (strcmp(trim(cut_at(&rest, '\n')), HEADING) != 0) {
        work_fail(work, THIMBLE_ERROR_ARGUMENT,
                  "%s is not a timing cache; give one that `tune` wrote, or a new path", path);
    }
    for (int number = 2; rest; number++) {
        char *line = trim(cut_at(&rest, '\n'));
        TimingEntry timing;
        if (!*line) {
            continue;
        }
        if (!parse_line(line, &timing)) {
            work_fail(work, THIMBLE_ERROR_ARGUMENT,
                      "line %d of the timing cache %s is damaged; delete that line", number, path);
        }
        LIST_PUSH(work, cache, timing);
    }
    return cache;
}

void timing_cache_write(Work *work, const TimingCache *cache, const char *path) {
    Text text = {work};
    text_append(&text, "%s\n", HEADING);
    for (int i = 0; i < cache->count; i++) {
        const TimingEntry *timing = &cache->items[i];
        text_append(&text, "%d\t%d\t%s\t%s\n", timing->architecture, timing->multiprocessors,
                    timing->problem, timing->tiling);
    }
    work_check(work, replace_file(path, text_string(&text), text.length, work_error(work)));
}

void timing_cache_keep_device(TimingCache *cache, int architecture, int multiprocessors) {
    int kept = 0;
    for (int i = 0; i < cache->count; i++) {
        const TimingEntry *timing = &cache->items[i];
        if (timing->architecture == architecture &&
            (multiprocessors == 0 || timing->multiprocessors == multiprocessors)) {
            cache->items[kept++] = *timing;
        }
    }
    cache->count = kept;
}

const char *timing_cache_find(const TimingCache *cache, const char *problem) {
    for (int i = cache->count - 1; i >= 0; i--) {
        if (strcmp(cache->items[i].problem, problem) == 0) {
            return cache->items[i].tiling;
        }
    }
    return NULL;
}
