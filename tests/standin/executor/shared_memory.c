// Shared addresses, and cp.async at its least forgiving: a copy spoils its destination as soon as
// it starts, and lands only when its thread waits for it.
#include "executor/block.h"

#include <stdlib.h>
#include <string.h>

enum {
    VECTOR_BYTES = 16,
    LINE_BYTES = 128,
    SWIZZLED_BYTES = 1024,
    FIRST_ADDRESS = 1024 // not 0, so that an offset does not pass for an address
};

typedef struct Copy {
    char data[VECTOR_BYTES];
    char *destination;
    long long group;
} Copy;

// One thread's unfinished copies, oldest first.
typedef struct CopyQueue {
    Copy *copies;
    int count;
    int capacity;
    long long open_group;
} CopyQueue;

static CopyQueue queues[MOST_BLOCK_THREADS];

unsigned shared_address(const void *pointer) {
    // Arithmetic may step outside for a while, so only what is used is checked exactly.
    intptr_t offset = (intptr_t)pointer - (intptr_t)block_memory.bytes;
    if (offset <= -GUARD_BYTES || offset >= GUARD_BYTES) {
        fault("shared_address was given %p, which is not shared memory", pointer);
    }
    return FIRST_ADDRESS + (unsigned)offset;
}

char *shared_vector(unsigned address, const char *instruction) {
    int offset = (int)(address - FIRST_ADDRESS);
    if (offset < 0 || (size_t)offset + VECTOR_BYTES > block_memory.size) {
        fault("%s at offset %d is outside the %zu bytes of shared memory", instruction, offset,
              block_memory.size);
    }
    if (offset % VECTOR_BYTES != 0) {
        fault("%s at offset %d of shared memory is misaligned", instruction, offset);
    }
    return block_memory.bytes + offset;
}

static Copy *add_copy(CopyQueue *queue) {
    if (queue->count == queue->capacity) {
        queue->capacity = 2 * queue->capacity + 16;
        queue->copies = realloc(queue->copies, (size_t)queue->capacity * sizeof(Copy));
        if (!queue->copies) {
            fault("no memory is left for unfinished copies");
        }
    }
    return &queue->copies[queue->count++];
}

void copy_async(unsigned destination, const void *source, int bytes) {
    if (bytes < 0 || bytes > VECTOR_BYTES) {
        fault("cp.async cannot read %d bytes", bytes);
    }
    if ((uintptr_t)source % VECTOR_BYTES != 0) {
        fault("cp.async from %p is misaligned", source);
    }
    CopyQueue *queue = &queues[machine.thread.x];
    Copy *copy = add_copy(queue);
    *copy =
        (Copy){.destination = shared_vector(destination, "cp.async"), .group = queue->open_group};
    if (bytes > 0) {
        // Through a pointer, so that it stays a call, which AddressSanitizer checks.
        void *(*volatile checked_copy)(void *, const void *, size_t) = memcpy;
        checked_copy(copy->data, source, (size_t)bytes);
    }
    memset(copy->destination, POISON_BYTE, VECTOR_BYTES);
}

// The rest of the chunk is left spoilt, which is no loss to a kernel that goes on to fill it.
void copy_async_short(unsigned destination, const void *source, int bytes) {
    enum {
        SHORT_BYTES = 8
    };
    if ((bytes != 0 && bytes != SHORT_BYTES) || (uintptr_t)source % SHORT_BYTES != 0) {
        fault("a short cp.async cannot read %d bytes at %p", bytes, source);
    }
    _Alignas(VECTOR_BYTES) char chunk[VECTOR_BYTES];
    memset(chunk, POISON_BYTE, sizeof chunk);
    memset(chunk, 0, SHORT_BYTES);
    if (bytes > 0) {
        memcpy(chunk, source, SHORT_BYTES);
    }
    copy_async(destination, chunk, VECTOR_BYTES);
}

void commit_copies(void) {
    queues[machine.thread.x].open_group++;
}

void wait_for_copies(int pending) {
    CopyQueue *queue = &queues[machine.thread.x];
    int landed = 0;
    while (landed < queue->count && queue->copies[landed].group < queue->open_group - pending) {
        const Copy *copy = &queue->copies[landed++];
        memcpy(copy->destination, copy->data, VECTOR_BYTES);
    }
    if (landed > 0) {
        queue->count -= landed;
        memmove(queue->copies, queue->copies + landed, (size_t)queue->count * sizeof(Copy));
    }
}

void forget_copies(unsigned thread) {
    queues[thread].count = 0;
}

// The first index of a box's line.
static void find_line(const TiledTensor *tensor, const int *corner, unsigned line, int64_t *index) {
    index[0] = corner[0];
    for (int axis = 1; axis < tensor->rank && !tensor->pixels; line /= tensor->box[axis++]) {
        index[axis] = (int64_t)corner[axis] + line % tensor->box[axis];
    }
    if (!tensor->pixels) {
        return;
    }
    int64_t carry = line;
    for (int axis = 1; axis <= 2; axis++) {
        int64_t first = tensor->first_corner[axis - 1];
        int64_t last = (int64_t)tensor->extents[axis] - 1 + tensor->last_corner[axis - 1];
        int64_t step = tensor->box[axis];
        if (corner[axis] < first || corner[axis] > last || (corner[axis] - first) % step != 0) {
            fault("the first pixel of a box is not one between its map's corners");
        }
        int64_t count = (last - first) / step + 1;
        carry += (corner[axis] - first) / step;
        index[axis] = first + carry % count * step + corner[3 + axis];
        carry /= count;
    }
    index[3] = corner[3] + carry;
}

// A box lands at once, so it shows a stage that is filled too early.
int copy_box(unsigned destination, const void *map, const int *corner, int rank) {
    const TiledTensor *tensor = map;
    if (rank != tensor->rank + (tensor->pixels ? 2 : 0) || destination % SWIZZLED_BYTES != 0) {
        fault("a box has %d axes for a map of %d, or is misaligned", rank, tensor->rank);
    }
    unsigned lines = tensor->pixels ? (unsigned)tensor->pixels : 1;
    for (int axis = 1; axis < rank && !tensor->pixels; axis++) {
        lines *= tensor->box[axis];
    }
    for (unsigned line = 0; line < lines; line++) {
        int64_t index[COUNT_OF(tensor->box)] = {0};
        find_line(tensor, corner, line, index);
        uintptr_t source = tensor->start;
        bool is_inside = true;
        for (int axis = 0; axis < tensor->rank; axis++) {
            is_inside &= (uint64_t)index[axis] < tensor->extents[axis];
            source += (uint64_t)index[axis] * tensor->strides[axis];
        }
        char bytes[LINE_BYTES] = {0};
        if (is_inside) {
            size_t left = tensor->extents[0] - (uint64_t)index[0];
            memcpy(bytes, (const void *)source, left < LINE_BYTES ? left : LINE_BYTES);
        }
        for (unsigned done = 0; done < LINE_BYTES; done += VECTOR_BYTES) {
            unsigned address = destination + line * LINE_BYTES + done;
            memcpy(shared_vector(address ^ (address >> 3 & 0x70), "a box"), bytes + done,
                   VECTOR_BYTES);
        }
    }
    return (int)(lines * LINE_BYTES);
}
