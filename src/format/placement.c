// Finding the best placement is NP-hard, but the peak of the live bytes is a lower bound that
// greedy packing usually meets. Several orders are tried until one comes close. After each attempt
// the buffers that stuck out above the bound move to the front, and the order is tried again.
//
// That costs as much as there are pairs of buffers that are live together. Where thousands are,
// buffers take turns in slots instead, which is less tight but never quadratic.
#include "format/placement.h"

#include "base/invariant.h"
#include "format/carver.h"
#include "format/ranking.h"

#include <string.h>

enum {
    ROUNDS_PER_ORDER = 8,
    CLOSE_ENOUGH_FRACTION = 128, // stop within 1/128 of the bound
    // Greedy packing is for up to this many pairs, and this many more for each buffer.
    MOST_PAIRS = 1 << 17,
    MOST_PAIRS_PER_ITEM = 32,
    SIZE_CLASS_BITS = 4 // sizes that agree in this many leading bits share slots
};

static const uint64_t UNPLACED = UINT64_MAX;

typedef enum Ordering {
    LARGEST_FIRST,
    BUSIEST_STEP_FIRST,
    LONGEST_LIVED_FIRST,
    EARLIEST_FIRST,
    ORDERING_COUNT
} Ordering;

// An arena buffer that is not empty.
typedef struct Placed {
    uint32_t buffer;
    uint32_t first_step;
    uint32_t last_step;
    uint64_t bytes;
    uint64_t offset;
} Placed;

typedef struct Packer {
    uint64_t *step_bytes;
    Placed *items; // by first step
    uint32_t item_count;
    Ranked *order;
    Ranked *neighbours;
    uint32_t neighbour_count;
    // A binary tree over the items: one past the last step of any placed item below each node.
    uint32_t *placed_until;
    uint32_t leaf_count;
} Packer;

static uint32_t power_of_two_from(uint32_t count) {
    uint32_t power = 1;
    while (power < count) {
        power *= 2;
    }
    return power;
}

static Packer carve_packer(const PlanProgram *program, Carver *carver) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        count += program->buffers[i].kind == BUFFER_ARENA;
    }
    Packer packer = {.leaf_count = power_of_two_from(count)};
    packer.step_bytes = CARVE(carver, uint64_t, (size_t)program->step_count + 1);
    packer.items = CARVE(carver, Placed, count);
    packer.order = CARVE(carver, Ranked, count);
    packer.neighbours = CARVE(carver, Ranked, count);
    packer.placed_until = CARVE(carver, uint32_t, 2 * (size_t)packer.leaf_count);
    return packer;
}

static Packer packer_in(const PlanProgram *program, void *work) {
    INVARIANT(work);
    Carver carver = {.block = work, .capacity = SIZE_MAX};
    return carve_packer(program, &carver);
}

size_t placement_work_bytes(const PlanProgram *program) {
    Carver counter = {0};
    carve_packer(program, &counter);
    return counter.used;
}

// ---- Greedy packing ----

static void list_items(Packer *packer, const PlanProgram *program, const uint64_t *bytes) {
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        if (program->buffers[i].kind == BUFFER_ARENA && bytes[i] > 0) {
            packer->order[packer->item_count++] =
                (Ranked){.key = program->buffers[i].first_step, .index = i};
        }
    }
    sort_ranked(packer->order, packer->item_count);
    for (uint32_t i = 0; i < packer->item_count; i++) {
        uint32_t buffer = packer->order[i].index;
        packer->items[i] = (Placed){.buffer = buffer,
                                    .first_step = program->buffers[buffer].first_step,
                                    .last_step = program->buffers[buffer].last_step,
                                    .bytes = align_up(bytes[buffer], ARENA_ALIGNMENT)};
    }
}

static uint64_t highest_between(const uint64_t *step_bytes, uint32_t first, uint32_t last) {
    uint64_t highest = 0;
    for (uint32_t step = first; step <= last; step++) {
        highest = larger_of(highest, step_bytes[step]);
    }
    return highest;
}

static void rank_items(Packer *packer, Ordering ordering) {
    for (uint32_t i = 0; i < packer->item_count; i++) {
        const Placed *item = &packer->items[i];
        uint64_t priority = 0;
        if (ordering == LARGEST_FIRST) {
            priority = item->bytes;
        } else if (ordering == BUSIEST_STEP_FIRST) {
            priority = highest_between(packer->step_bytes, item->first_step, item->last_step);
        } else if (ordering == LONGEST_LIVED_FIRST) {
            priority = item->last_step - item->first_step;
        } else {
            priority = UINT32_MAX - item->first_step;
        }
        uint64_t size_rank = smaller_of(item->bytes / ARENA_ALIGNMENT, UINT32_MAX);
        packer->order[i] =
            (Ranked){.key = ~priority, .tie_break = ~(uint32_t)size_rank, .index = i};
    }
    sort_ranked(packer->order, packer->item_count);
}

// Lists the placed items under `node`, `width` of them from `start`, that are live with `item`.
static void find_neighbours(Packer *packer, const Placed *item, size_t node, uint32_t start,
                            uint32_t width) {
    if (packer->placed_until[node] <= item->first_step ||
        packer->items[start].first_step > item->last_step) {
        return;
    }
    if (width == 1) {
        packer->neighbours[packer->neighbour_count++] =
            (Ranked){.key = packer->items[start].offset, .index = start};
        return;
    }
    find_neighbours(packer, item, 2 * node, start, width / 2);
    find_neighbours(packer, item, 2 * node + 1, start + width / 2, width / 2);
}

static uint64_t lowest_free_offset(Packer *packer, const Placed *item) {
    packer->neighbour_count = 0;
    find_neighbours(packer, item, 1, 0, packer->leaf_count);
    sort_ranked(packer->neighbours, packer->neighbour_count);
    uint64_t offset = 0;
    for (uint32_t i = 0; i < packer->neighbour_count; i++) {
        const Placed *neighbour = &packer->items[packer->neighbours[i].index];
        if (offset + item->bytes <= neighbour->offset) {
            break;
        }
        offset = larger_of(offset, neighbour->offset + neighbour->bytes);
    }
    return offset;
}

static uint64_t pack_in_order(Packer *packer) {
    memset(packer->placed_until, 0, 2 * (size_t)packer->leaf_count * sizeof(uint32_t));
    uint64_t arena = 0;
    for (uint32_t i = 0; i < packer->item_count; i++) {
        uint32_t index = packer->order[i].index;
        Placed *item = &packer->items[index];
        item->offset = lowest_free_offset(packer, item);
        arena = larger_of(arena, item->offset + item->bytes);

        size_t node = (size_t)packer->leaf_count + index;
        for (; node > 0 && packer->placed_until[node] <= item->last_step; node /= 2) {
            packer->placed_until[node] = item->last_step + 1;
        }
    }
    return arena;
}

static void promote_items_above(Packer *packer, uint64_t limit) {
    uint32_t promoted = 0;
    uint32_t others = 0;
    for (uint32_t i = 0; i < packer->item_count; i++) {
        const Placed *item = &packer->items[packer->order[i].index];
        if (item->offset + item->bytes > limit) {
            packer->order[promoted++] = packer->order[i];
        } else {
            packer->neighbours[others++] = packer->order[i];
        }
    }
    memcpy(packer->order + promoted, packer->neighbours, others * sizeof(Ranked));
}

// ---- Slots ----

// The first of the items, which are sorted, that starts after `step`.
static uint32_t first_item_after(const Packer *packer, uint32_t step) {
    uint32_t low = 0;
    uint32_t high = packer->item_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (packer->items[middle].first_step > step) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

static bool is_crowded(const Packer *packer) {
    uint64_t pairs = 0;
    for (uint32_t i = 0; i < packer->item_count; i++) {
        pairs += first_item_after(packer, packer->items[i].last_step) - (i + 1);
    }
    return pairs > MOST_PAIRS + (uint64_t)MOST_PAIRS_PER_ITEM * packer->item_count;
}

static uint64_t size_class(uint64_t bytes) {
    int lesser_bits = 64 - __builtin_clzll(bytes) - SIZE_CLASS_BITS;
    return bytes >> lesser_bits << lesser_bits;
}

// For items of one class, listed in the order that they start and that they end. They use as many
// slots from `base` on as are ever live at once. Returns where those end.
static uint64_t fill_slots(Packer *packer, const Ranked *starts, const Ranked *ends, uint32_t count,
                           uint64_t base) {
    uint64_t slot_bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        slot_bytes = larger_of(slot_bytes, packer->items[starts[i].index].bytes);
    }
    uint32_t *departed = packer->placed_until; // a stack of the items whose slots are free
    uint32_t departed_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        Placed *item = &packer->items[starts[i].index];
        for (; packer->items[ends->index].last_step < item->first_step; ends++) {
            departed[departed_count++] = ends->index;
        }
        if (departed_count > 0) {
            item->offset = packer->items[departed[--departed_count]].offset;
        } else {
            item->offset = base;
            base += slot_bytes;
        }
    }
    return base;
}

static uint64_t pack_in_slots(Packer *packer) {
    Ranked *starts = packer->order;
    Ranked *ends = packer->neighbours;
    for (uint32_t i = 0; i < packer->item_count; i++) {
        const Placed *item = &packer->items[i];
        starts[i] = (Ranked){size_class(item->bytes), item->first_step, i};
        ends[i] = (Ranked){size_class(item->bytes), item->last_step, i};
    }
    sort_ranked(starts, packer->item_count);
    sort_ranked(ends, packer->item_count);

    uint64_t arena = 0;
    uint32_t first = 0;
    for (uint32_t end = 1; end <= packer->item_count; end++) {
        if (end == packer->item_count || starts[end].key != starts[first].key) {
            arena = fill_slots(packer, starts + first, ends + first, end - first, arena);
            first = end;
        }
    }
    return arena;
}

// ---- Restacking ----

// Drops each buffer onto those before it. Returns UNPLACED if the order is not complete.
static uint64_t restack(const PlanProgram *program, const uint64_t *bytes, uint64_t *offsets,
                        uint64_t *heights) {
    memset(heights, 0, program->step_count * sizeof *heights);
    uint64_t arena = 0;
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        if (program->buffers[i].kind == BUFFER_ARENA) {
            offsets[i] = bytes[i] > 0 ? UNPLACED : 0;
        }
    }
    for (uint32_t i = 0; i < program->placement_count; i++) {
        uint32_t index = program->placement_order[i];
        const PlanBuffer *buffer = &program->buffers[index];
        if (offsets[index] != UNPLACED) {
            continue;
        }
        offsets[index] = highest_between(heights, buffer->first_step, buffer->last_step);
        uint64_t top = offsets[index] + align_up(bytes[index], ARENA_ALIGNMENT);
        for (uint32_t step = buffer->first_step; step <= buffer->last_step; step++) {
            heights[step] = top;
        }
        arena = larger_of(arena, top);
    }
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        if (program->buffers[i].kind == BUFFER_ARENA && offsets[i] == UNPLACED) {
            return UNPLACED;
        }
    }
    return arena;
}

const uint64_t *live_bytes_by_step(const PlanProgram *program, const uint64_t *bytes, void *work) {
    uint64_t *live = packer_in(program, work).step_bytes;
    memset(live, 0, ((size_t)program->step_count + 1) * sizeof *live);
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        const PlanBuffer *buffer = &program->buffers[i];
        if (buffer->kind == BUFFER_ARENA) {
            live[buffer->first_step] += align_up(bytes[i], ARENA_ALIGNMENT);
            live[buffer->last_step + 1] -= align_up(bytes[i], ARENA_ALIGNMENT);
        }
    }
    for (uint32_t step = 1; step < program->step_count; step++) {
        live[step] += live[step - 1];
    }
    return live;
}

// Copies out the items' offsets if their `arena` beats the best so far. Returns the new best.
static uint64_t keep_if_better(const Packer *packer, uint64_t arena, uint64_t best,
                               uint64_t *offsets) {
    for (uint32_t i = 0; arena < best && i < packer->item_count; i++) {
        offsets[packer->items[i].buffer] = packer->items[i].offset;
    }
    return smaller_of(arena, best);
}

uint64_t place_buffers(const PlanProgram *program, const uint64_t *bytes, uint64_t *offsets,
                       void *work) {
    Packer packer = packer_in(program, work);
    uint64_t best = restack(program, bytes, offsets, packer.step_bytes);
    if (best == 0) {
        return 0;
    }
    const uint64_t *live = live_bytes_by_step(program, bytes, work);
    uint64_t bound = highest_between(live, 0, program->step_count - 1);
    uint64_t goal = bound + bound / CLOSE_ENOUGH_FRACTION;

    list_items(&packer, program, bytes);
    if (best > goal && is_crowded(&packer)) {
        return keep_if_better(&packer, pack_in_slots(&packer), best, offsets);
    }
    for (int ordering = 0; ordering < ORDERING_COUNT && best > goal; ordering++) {
        rank_items(&packer, (Ordering)ordering);
        for (int round = 0; round < ROUNDS_PER_ORDER && best > goal; round++) {
            best = keep_if_better(&packer, pack_in_order(&packer), best, offsets);
            promote_items_above(&packer, goal);
        }
    }
    return best;
}

uint32_t order_by_offset(const PlanProgram *program, const uint64_t *offsets, uint32_t *order,
                         void *work) {
    Ranked *ranked = packer_in(program, work).order;
    uint32_t count = 0;
    for (uint32_t i = 0; i < program->buffer_count; i++) {
        if (program->buffers[i].kind == BUFFER_ARENA) {
            ranked[count++] = (Ranked){.key = offsets[i], .index = i};
        }
    }
    sort_ranked(ranked, count);
    for (uint32_t i = 0; i < count; i++) {
        order[i] = ranked[i].index;
    }
    return count;
}
