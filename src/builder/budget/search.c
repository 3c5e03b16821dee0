#include "builder/budget/search.h"

#include "base/values.h"

enum {
    SMALLEST_PIECE = MIB / 2,
    MIDDLE_PIECE = 2 * MIB,
    LARGEST_PIECE = 8 * MIB
};

// From the cheapest, which wins a tie.
static const Means MEANS[MEANS_COUNT] = {
    {.streams = false},
    {.streams = true},
    {.streams = true, .piece_bytes = LARGEST_PIECE},
    {.streams = true, .piece_bytes = MIDDLE_PIECE},
    {.streams = true, .piece_bytes = SMALLEST_PIECE},
    {.recomputes = true},
    {.recomputes = true, .streams = true},
    {.recomputes = true, .streams = true, .piece_bytes = LARGEST_PIECE},
    {.recomputes = true, .streams = true, .piece_bytes = MIDDLE_PIECE},
    {.recomputes = true, .streams = true, .piece_bytes = SMALLEST_PIECE},
};

static bool is_better(const Schedule *a, const Schedule *b, int64_t available) {
    bool both_fit = a->bytes <= available && b->bytes <= available;
    return both_fit || a->bytes == b->bytes ? a->seconds < b->seconds : a->bytes < b->bytes;
}

// Planning a graph takes time, so pieces that are larger than all the room are not tried.
static int64_t least_room_for(const Means *means) {
    return means->piece_bytes > SMALLEST_PIECE ? means->piece_bytes : 0;
}

Pick search_quickest(Search *search, int64_t available) {
    Pick best = {0};
    for (int i = 0; i < MEANS_COUNT; i++) {
        Means means = MEANS[i];
        means.threads = search->threads;
        int64_t room = least_room_for(&means);
        if (room > available || (means.streams && !search->may_stream)) {
            continue;
        }
        if (!search->attempts[i]) {
            search->attempts[i] = attempt_plan(search->work, search->build, means);
        }
        Attempt *attempt = search->attempts[i];
        if (attempt->is_redundant) {
            attempt_discard(attempt);
            if (means.piece_bytes == 0) {
                break; // there is nothing to recompute
            }
            continue;
        }
        bool has_fit = best.attempt && best.schedule.bytes <= available;
        if (has_fit && least_seconds(&attempt->choices, available) >= best.schedule.seconds) {
            continue;
        }
        Schedule schedule = attempt_schedule(search->work, attempt, available);
        if (!best.attempt || is_better(&schedule, &best.schedule, available)) {
            best = (Pick){attempt, schedule, room > schedule.bytes ? room : schedule.bytes};
        }
        if (best.schedule.bytes <= available &&
            best.schedule.seconds == search->attempts[0]->choices.survey.seconds) {
            break; // it costs nothing
        }
    }
    return best;
}

void search_write(Search *search, const Pick *pick) {
    for (int i = 0; i < MEANS_COUNT; i++) {
        search->attempts[i] = search->attempts[i] == pick->attempt ? NULL : search->attempts[i];
    }
    attempt_write(search->work, pick->attempt, &pick->schedule);
}

void search_end(Search *search) {
    for (int i = 0; i < MEANS_COUNT; i++) {
        attempt_discard(search->attempts[i]);
    }
}
