#include "runtime/poison.h"

#if defined(__SANITIZE_ADDRESS__)
#define HAS_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAS_ADDRESS_SANITIZER
#endif
#endif

#ifdef HAS_ADDRESS_SANITIZER

#include <sanitizer/asan_interface.h>
#include <string.h>

// A real GPU's memory is out of the sanitizer's sight; that of an emulated one is on the heap.
static bool is_watched(const Block *block) {
    if (block->location == THIMBLE_HOST || !block->memory) {
        return block->memory != NULL;
    }
    void *start = NULL;
    size_t size = 0;
    return strcmp(__asan_locate_address(block->memory, NULL, 0, &start, &size), "heap") == 0;
}

static void poison(const void *memory, size_t bytes, bool is_poisoned) {
    if (is_poisoned) {
        __asan_poison_memory_region(memory, bytes);
    } else {
        __asan_unpoison_memory_region(memory, bytes);
    }
}

void poison_arena(const thimble_context *context, bool is_poisoned) {
    const Block *block = &context->arena->block;
    if (is_watched(block)) {
        poison(block->memory, block->bytes, is_poisoned);
    }
}

void poison_operands(const Launch *launch, bool is_poisoned) {
    const thimble_context *context = launch->context;
    const PlanProgram *program = geometry_program(&context->geometry);
    if (!is_watched(&context->arena->block)) {
        return;
    }
    for (uint32_t i = 0; i < launch->step->operand_count; i++) {
        uint32_t buffer = launch->step->operands[i];
        if (program->buffers[buffer].kind == BUFFER_ARENA) {
            poison(context->addresses[buffer], context->geometry.buffer_bytes[buffer], is_poisoned);
        }
    }
}

#else

void poison_arena(const thimble_context *context, bool is_poisoned) {
    (void)context;
    (void)is_poisoned;
}

void poison_operands(const Launch *launch, bool is_poisoned) {
    (void)launch;
    (void)is_poisoned;
}

#endif
