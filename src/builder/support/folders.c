#include "builder/support/folders.h"

#include "base/notice.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    DEFAULT_LIMIT_MIB = 4096,
    KERNEL_SHARE = 8, // kernels get this fraction of the limit, beside the engines' whole
    DIGEST_BYTES = 1 << 20,
    SMALLEST_ENTRY = 4096, // on a disk
    ABANDONED_SECONDS = 24 * 60 * 60
};

_Static_assert(THIMBLE_PATH_CAPACITY == PATH_CAPACITY, "the public one is the same");

bool thimble_default_cache_directory(char path[THIMBLE_PATH_CAPACITY]) {
    return default_cache_directory(path);
}

const char *cache_part(Work *work, const thimble_build_options *options, const char *part) {
    const char *root = options->cache_directory;
    return root && root[0] ? work_format(work, "%s/%s", root, part) : NULL;
}

static int64_t size_limit(const thimble_logger *logger) {
    char text[PATH_CAPACITY];
    if (!read_variable("THIMBLE_CACHE_MIB", text)) {
        return (int64_t)DEFAULT_LIMIT_MIB << 20;
    }
    char *end = NULL;
    long long mebibytes = strtoll(text, &end, 10);
    if (end == text || *end || mebibytes < 0 || mebibytes > INT32_MAX) {
        give_notice(logger, "THIMBLE_CACHE_MIB is \"%s\", not a whole number; using %d", text,
                    DEFAULT_LIMIT_MIB);
        mebibytes = DEFAULT_LIMIT_MIB;
    }
    return mebibytes << 20;
}

typedef struct Entry {
    const char *path;
    int64_t bytes;
    int64_t used;
} Entry;

typedef LIST(Entry) EntryList;

static void release_listing(void *listing) {
    listing_release(listing);
}

// Every entry is named by a digest. Other files are not the cache's to remove.
static bool is_entry(const char *name) {
    return strspn(name, "0123456789abcdef") >= 32;
}

// Where a file cannot be written unnamed, a build that was killed leaves its temporary one.
static bool is_abandoned(const char *name, const FileFacts *facts) {
    return matches_pattern(name, ".thimble-*.tmp") &&
           time(NULL) - facts->modified / 1000000000 > ABANDONED_SECONDS;
}

static EntryList list_entries(Work *work, const char *folder) {
    DirectoryListing *listing = WORK_NEW(work, DirectoryListing, 1);
    work_defer(work, release_listing, listing);
    listing_read(listing, folder, NULL);
    EntryList entries = {0};
    for (int i = 0; i < listing->count; i++) {
        const char *path = work_format(work, "%s/%s", folder, listing->names[i]);
        FileFacts facts;
        if (!os_describe_path(path, &facts)) {
            continue;
        }
        if (is_abandoned(listing->names[i], &facts)) {
            os_remove(path);
        } else if (is_entry(listing->names[i])) {
            int64_t bytes = facts.size > SMALLEST_ENTRY ? (int64_t)facts.size : SMALLEST_ENTRY;
            LIST_PUSH(work, entries, ((Entry){path, bytes, facts.accessed}));
        }
    }
    return entries;
}

static int compare_use(const void *a, const void *b) {
    int64_t first = ((const Entry *)a)->used;
    int64_t second = ((const Entry *)b)->used;
    return (first > second) - (first < second);
}

static void trim_part(Work *work, const char *folder, int64_t limit, const char *spared) {
    EntryList entries = list_entries(work, folder);
    int64_t total = 0;
    for (int i = 0; i < entries.count; i++) {
        total += entries.items[i].bytes;
    }
    if (total <= limit || entries.count == 0) {
        return;
    }
    qsort(entries.items, (size_t)entries.count, sizeof(Entry), compare_use);
    for (int i = 0; i < entries.count && total > limit; i++) {
        if (!spared || strcmp(entries.items[i].path, spared) != 0) {
            os_remove(entries.items[i].path);
            total -= entries.items[i].bytes;
        }
    }
}

typedef struct Trimming {
    Work *work;
    const thimble_build_options *options;
    const char *spared;
} Trimming;

static void trim_parts(void *argument) {
    const Trimming *trimming = argument;
    Work *work = trimming->work;
    const thimble_build_options *options = trimming->options;
    int64_t limit = size_limit(work_logger(work));
    if (trimming->spared) {
        trim_part(work, cache_part(work, options, ENGINE_PART), limit, trimming->spared);
        trim_part(work, cache_part(work, options, DIGEST_PART), DIGEST_BYTES, NULL);
    } else {
        trim_part(work, cache_part(work, options, KERNEL_PART), limit / KERNEL_SHARE, NULL);
    }
}

void trim_cache(Work *work, const thimble_build_options *options, const char *spared) {
    if (options->cache_directory && options->cache_directory[0]) {
        // The engine is in place by now, so a failure here must not be reported as the build's.
        work_run(work, trim_parts, &(Trimming){work, options, spared}, NULL);
    }
}
