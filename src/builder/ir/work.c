#include "builder/ir/work.h"

#include "base/invariant.h"
#include "base/sanitizer.h"
#include "base/system.h"

#include <limits.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = alignof(max_align_t),
    BORROWED_ALIGNMENT = 64, // a cache line, and the widest vector
    CHUNK_BYTES = 64 * 1024,
#if HAS_ADDRESS_SANITIZER
    LARGEST_SHARED_REQUEST = 0 // a block for each request, so that the sanitizer sees overruns
#else
    LARGEST_SHARED_REQUEST = CHUNK_BYTES / 8
#endif
};

// The header of a host allocation. It is in a ring, so that it can leave in constant time.
typedef struct ArenaBlock {
    alignas(BORROWED_ALIGNMENT) struct ArenaBlock *next;
    struct ArenaBlock *previous;
} ArenaBlock;

typedef struct Deferred {
    struct Deferred *earlier;
    void (*release)(void *resource);
    void *resource;
} Deferred;

struct Work {
    ArenaBlock blocks;
    char *chunk; // the unused end of the block that small requests share
    size_t chunk_room;
    size_t allocated;
    size_t allowance;           // the bytes that it may still take, while it is rationed
    const char *over_allowance; // NULL while it is not
    Deferred *deferred;
    jmp_buf *handler; // the innermost work_run
    thimble_logger logger;
    thimble_progress progress;
    thimble_error error;
};

// ---- Lifetime and failure ----

Work *work_create(const thimble_logger *logger) {
    Work *work = host_allocate(sizeof *work, alignof(Work));
    if (work) {
        *work = (Work){.blocks = {&work->blocks, &work->blocks}};
        work->logger = logger ? *logger : (thimble_logger){0};
    }
    return work;
}

Work *work_create_like(const Work *parent) {
    Work *work = work_create(&parent->logger);
    if (work) {
        work->progress = parent->progress;
    }
    return work;
}

void work_destroy(Work *work) {
    if (!work) {
        return;
    }
    for (Deferred *call = work->deferred; call; call = call->earlier) {
        call->release(call->resource);
    }
    ArenaBlock *block = work->blocks.next;
    while (block != &work->blocks) {
        ArenaBlock *next = block->next;
        host_release(block);
        block = next;
    }
    host_release(work);
}

thimble_status work_run(Work *work, void (*function)(void *argument), void *argument,
                        thimble_error *error) {
    jmp_buf handler;
    jmp_buf *outer = work->handler;
    work->handler = &handler;
    if (setjmp(handler) == 0) {
        function(argument);
        work->handler = outer;
        return THIMBLE_OK;
    }
    work->handler = outer;
    if (error) {
        *error = work->error;
    }
    return work->error.status;
}

static _Noreturn void unwind(Work *work) {
    INVARIANT(work->handler); // whatever can fail belongs inside work_run
    longjmp(*work->handler, 1);
}

void work_fail(Work *work, thimble_status status, const char *format, ...) {
    // Through a copy, because the arguments may quote the previous message.
    thimble_error error;
    va_list list;
    va_start(list, format);
    error_set_list(&error, status, format, list);
    va_end(list);
    work->error = error;
    unwind(work);
}

thimble_error *work_error(Work *work) {
    return &work->error;
}

void work_check(Work *work, thimble_status status) {
    if (status != THIMBLE_OK) {
        work->error.status = status;
        unwind(work);
    }
}

const thimble_logger *work_logger(const Work *work) {
    return &work->logger;
}

// ---- Progress ----

void work_set_progress(Work *work, thimble_progress progress) {
    work->progress = progress;
}

thimble_status work_try_report(Work *work, const char *stage, int64_t done, int64_t total) {
    const thimble_progress *progress = &work->progress;
    if (progress->report && total > 0 && !progress->report(progress->user, stage, done, total)) {
        return FAIL(&work->error, THIMBLE_ERROR_CANCELLED, "the build was cancelled");
    }
    return THIMBLE_OK;
}

void work_report(Work *work, const char *stage, int64_t done, int64_t total) {
    work_check(work, work_try_report(work, stage, done, total));
}

// ---- Memory ----

static _Noreturn void fail_for_memory(Work *work, size_t bytes) {
    work_fail(work, THIMBLE_ERROR_MEMORY, "out of memory: the builder could not get %zu more bytes",
              bytes);
}

static void *try_to_borrow(Work *work, size_t bytes) {
    if (bytes > PTRDIFF_MAX - sizeof(ArenaBlock)) {
        return NULL;
    }
    ArenaBlock *block = host_allocate(sizeof(ArenaBlock) + bytes, alignof(ArenaBlock));
    if (!block) {
        return NULL;
    }
    *block = (ArenaBlock){.next = work->blocks.next, .previous = &work->blocks};
    block->next->previous = block;
    work->blocks.next = block;
    return block + 1;
}

void *work_borrow(Work *work, size_t bytes) {
    void *memory = try_to_borrow(work, bytes);
    if (!memory) {
        fail_for_memory(work, bytes);
    }
    return memory;
}

void work_give_back(Work *work, void *memory) {
    (void)work;
    if (memory) {
        ArenaBlock *block = (ArenaBlock *)memory - 1;
        block->previous->next = block->next;
        block->next->previous = block->previous;
        host_release(block);
    }
}

static void *try_to_allocate(Work *work, size_t bytes) {
    if (bytes == 0 || bytes > LARGEST_SHARED_REQUEST) {
        return try_to_borrow(work, bytes);
    }
    size_t rounded = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (rounded > work->chunk_room) {
        char *chunk = try_to_borrow(work, CHUNK_BYTES);
        if (!chunk) {
            return NULL;
        }
        work->chunk = chunk;
        work->chunk_room = CHUNK_BYTES;
    }
    void *memory = work->chunk;
    work->chunk += rounded;
    work->chunk_room -= rounded;
    return memory;
}

void work_ration(Work *work, size_t bytes, const char *refusal) {
    work->allowance = bytes;
    work->over_allowance = refusal;
}

static void take_ration(Work *work, size_t bytes) {
    size_t rounded = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > work->allowance || rounded > work->allowance) {
        work_fail(work, THIMBLE_ERROR_UNSUPPORTED, "%s", work->over_allowance);
    }
    work->allowance -= rounded;
}

void *work_allocate(Work *work, size_t count, size_t size) {
    if (size != 0 && count > SIZE_MAX / size) {
        work_fail(work, THIMBLE_ERROR_MEMORY, "out of memory: %zu items of %zu bytes are too many",
                  count, size);
    }
    if (work->over_allowance) {
        take_ration(work, count * size);
    }
    void *memory = try_to_allocate(work, count * size);
    if (!memory) {
        fail_for_memory(work, count * size);
    }
    work->allocated += count * size;
    return memset(memory, 0, count * size);
}

size_t work_allocated(const Work *work) {
    return work->allocated;
}

void work_defer(Work *work, void (*release)(void *resource), void *resource) {
    Deferred *call = try_to_allocate(work, sizeof *call);
    if (!call) {
        release(resource);
        fail_for_memory(work, sizeof *call);
    }
    *call = (Deferred){work->deferred, release, resource};
    work->deferred = call;
}

// ---- Lists ----

void *work_grow(Work *work, void *items, int count, int *capacity, size_t item_size) {
    if (count < *capacity) {
        return items;
    }
    if (count > INT_MAX / 2) {
        work_fail(work, THIMBLE_ERROR_MEMORY, "a list cannot hold more than %d items", count);
    }
    int larger = count < 2 ? 4 : 2 * count;
    void *copy = work_allocate(work, (size_t)larger, item_size);
    if (count > 0) {
        memcpy(copy, items, (size_t)count * item_size);
    }
    *capacity = larger;
    return copy;
}

// ---- Text ----

static void text_append_list(Text *text, const char *format, va_list list) {
    va_list copy;
    va_copy(copy, list);
    int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    if (length < 0) {
        work_fail(text->work, THIMBLE_ERROR_MEMORY, "a piece of text is longer than 2 GiB");
    }
    size_t needed = text->length + (size_t)length + 1;
    if (needed > text->capacity) {
        size_t capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
        char *chars = work_allocate(text->work, capacity, 1);
        memcpy(chars, text_string(text), text->length);
        text->chars = chars;
        text->capacity = capacity;
    }
    vsnprintf(text->chars + text->length, (size_t)length + 1, format, list);
    text->length += (size_t)length;
}

void text_append(Text *text, const char *format, ...) {
    va_list list;
    va_start(list, format);
    text_append_list(text, format, list);
    va_end(list);
}

const char *text_string(const Text *text) {
    return text->chars ? text->chars : "";
}

char *work_format(Work *work, const char *format, ...) {
    Text text = {work};
    va_list list;
    va_start(list, format);
    text_append_list(&text, format, list);
    va_end(list);
    return text.chars;
}

// ---- Tables, with open addressing ----

typedef struct TableEntry {
    const void *key; // NULL in an empty slot
    size_t key_size;
    uint64_t hash;
    void *value;
} TableEntry;

// FNV-1a, with the high half folded in because a slot is chosen by the low bits.
static uint64_t hash_key(const uint8_t *key, size_t key_size) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < key_size; i++) {
        hash = (hash ^ key[i]) * 0x100000001b3;
    }
    return hash ^ hash >> 32;
}

// The key's slot, or the empty one where it would go.
static TableEntry *find_slot(const Table *table, const void *key, size_t key_size, uint64_t hash) {
    size_t mask = table->capacity - 1;
    for (size_t index = hash & mask;; index = (index + 1) & mask) {
        TableEntry *entry = &table->entries[index];
        if (!entry->key) {
            return entry;
        }
        if (entry->hash == hash && entry->key_size == key_size &&
            (key_size == 0 || memcmp(entry->key, key, key_size) == 0)) {
            return entry;
        }
    }
}

static void enlarge_table(Table *table) {
    Table larger = *table;
    larger.capacity = table->capacity ? 2 * table->capacity : 16;
    larger.entries = WORK_NEW(table->work, TableEntry, larger.capacity);
    for (size_t i = 0; i < table->capacity; i++) {
        const TableEntry *entry = &table->entries[i];
        if (entry->key) {
            *find_slot(&larger, entry->key, entry->key_size, entry->hash) = *entry;
        }
    }
    *table = larger;
}

void *table_find(const Table *table, const void *key, size_t key_size) {
    if (table->count == 0) {
        return NULL;
    }
    return find_slot(table, key, key_size, hash_key(key, key_size))->value;
}

void table_put(Table *table, const void *key, size_t key_size, void *value) {
    if (table->count >= table->capacity / 4 * 3) {
        enlarge_table(table);
    }
    uint64_t hash = hash_key(key, key_size);
    TableEntry *entry = find_slot(table, key, key_size, hash);
    if (!entry->key) {
        void *copy = work_allocate(table->work, key_size, 1);
        if (key_size > 0) {
            memcpy(copy, key, key_size);
        }
        *entry = (TableEntry){copy, key_size, hash};
        table->count++;
    }
    entry->value = value;
}
