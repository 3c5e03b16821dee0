#include "builder/targets/cuda/boards.h"

#include "base/cuda_facts.h"
#include "base/status.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <thimble/builder.h>

typedef struct Board {
    const char *name;
    int architecture;
    int multiprocessors;
    int bytes_per_clock; // the data sheet's bandwidth over its highest GPU clock
    int cache_kib;
} Board;

static const Board BOARDS[] = {
    {"nano", 53, 1, 28, 256},         {"tx1", 53, 2, 26, 256},
    {"tx2", 62, 2, 46, 512},          {"xavier-nx", 72, 6, 54, 512},
    {"agx-xavier", 72, 8, 99, 512},   {"orin-nano", 87, 8, 100, 2048},
    {"orin-nx", 87, 8, 100, 2048},    {"orin-nano-4gb", 87, 4, 50, 2048},
    {"agx-orin", 87, 16, 158, 4096},  {"agx-thor", 110, 20, 173, 32768},
    {"gtx-1060", 61, 10, 112, 1536},  {"quadro-p2000", 61, 8, 95, 1280},
    {"rtx-2070", 75, 36, 277, 4096},  {"t4", 75, 40, 201, 4096},
    {"rtx-3060", 86, 28, 203, 2304},  {"a100", 80, 108, 1103, 40960},
    {"rtx-4060", 89, 24, 111, 24576}, {"rtx-4090", 89, 128, 400, 73728},
    {"h100", 90, 132, 1692, 51200},
};

// What matters most is whether it is a Jetson, then the architecture, and then the size.
static int64_t unlikeness(const Board *board, int architecture, int multiprocessors) {
    int64_t kind = is_jetson(board->architecture) != is_jetson(architecture);
    int64_t generations = abs(board->architecture - architecture);
    return (kind << 48) + (generations << 32) + abs(board->multiprocessors - multiprocessors);
}

MemorySystem board_memory(int architecture, int multiprocessors, MemorySystem reported) {
    const Board *like = BOARDS;
    for (const Board *board = BOARDS; board < BOARDS + COUNT_OF(BOARDS); board++) {
        if (unlikeness(board, architecture, multiprocessors) <
            unlikeness(like, architecture, multiprocessors)) {
            like = board;
        }
    }
    bool is_listed = unlikeness(like, architecture, multiprocessors) == 0;
    if (!is_listed && reported.bytes_per_clock > 0 && reported.cache_bytes > 0) {
        return reported;
    }
    double share = (double)multiprocessors / like->multiprocessors;
    return (MemorySystem){share * like->bytes_per_clock, share * like->cache_kib * 1024};
}

// Leaves the lower-case letters and digits, so that "Jetson Orin_Nano" is "jetsonorinnano".
static void squeeze(const char *name, char *letters, size_t capacity) {
    size_t length = 0;
    for (; *name && length + 1 < capacity; name++) {
        if (!strchr("-_ ", *name)) {
            letters[length++] = lower_case(*name);
        }
    }
    letters[length] = '\0';
}

// Returns 0 unless the text starts with a number from 1 to 999.
static int read_count(const char *text, char **end) {
    long number = strtol(text, end, 10);
    return isdigit((unsigned char)*text) && number <= 999 ? (int)number : 0;
}

// "sm_87", or with the multiprocessors "sm_87:4".
static bool parse_architecture(const char *name, int *architecture, int *multiprocessors) {
    if (!starts_with(name, "sm_")) {
        return false;
    }
    char *end = NULL;
    *architecture = read_count(name + strlen("sm_"), &end);
    bool has_size = *end == ':';
    *multiprocessors = has_size ? read_count(end + 1, &end) : 0;
    return !*end && *architecture >= 10 && (!has_size || *multiprocessors > 0);
}

thimble_status thimble_gpu_from_name(const char *name, int *architecture, int *multiprocessors,
                                     thimble_error *error) {
    if (parse_architecture(name, architecture, multiprocessors)) {
        return THIMBLE_OK;
    }
    char given[64];
    squeeze(name, given, sizeof given);
    const char *wanted = starts_with(given, "jetson") ? given + strlen("jetson") : given;
    for (size_t i = 0; i < COUNT_OF(BOARDS); i++) {
        char known[64];
        squeeze(BOARDS[i].name, known, sizeof known);
        if (strcmp(wanted, known) == 0) {
            *architecture = BOARDS[i].architecture;
            *multiprocessors = BOARDS[i].multiprocessors;
            return THIMBLE_OK;
        }
    }
    error_set(error, THIMBLE_ERROR_ARGUMENT,
              "\"%s\" is no GPU's name; write an architecture such as sm_87, or one of", name);
    for (size_t i = 0; i < COUNT_OF(BOARDS); i++) {
        error_append(error, "%s %s", i ? "," : "", BOARDS[i].name);
    }
    return THIMBLE_ERROR_ARGUMENT;
}
