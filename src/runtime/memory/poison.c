#include "runtime/memory/poison.h"

#include "base/sanitizer.h"

#if HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
static const bool IS_ENABLED = true;
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)(memory), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)(memory), (void)(bytes))
static const bool IS_ENABLED = false;
#endif

enum {
    NAN_BYTE = 0xff // in every float type
};

static void poison(const void *memory, size_t bytes, bool is_poisoned) {
    if (is_poisoned) {
        ASAN_POISON_MEMORY_REGION(memory, bytes);
        return;
    }
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
}

void poison_arena(const thimble_context *context, bool is_poisoned) {
    poison(context->arena->block.memory, context->arena->block.bytes, is_poisoned);
}

void poison_operands(const Launch *launch, bool is_poisoned) {
    const thimble_context *context = launch->context;
    const PlanProgram *program = geometry_program(&context->geometry);
    for (uint32_t i = 0; IS_ENABLED && i < launch->step->operand_count; i++) {
        uint32_t buffer = launch->step->operands[i];
        if (program->buffers[buffer].kind == BUFFER_ARENA) {
            poison(context->addresses[buffer], context->geometry.buffer_bytes[buffer], is_poisoned);
        }
    }
}

static thimble_status spoil(const thimble_context *context, const void *memory, size_t bytes,
                            CudaStream stream, thimble_error *error) {
    if (!IS_ENABLED || bytes == 0) {
        return THIMBLE_OK;
    }
    const CudaDriver *driver = context->engine->gpu.driver;
    return cuda_check(driver, driver->cuMemsetD8Async((uintptr_t)memory, NAN_BYTE, bytes, stream),
                      "poison the arena", error);
}

thimble_status spoil_arena(const thimble_context *context, CudaStream stream,
                           thimble_error *error) {
    return spoil(context, context->arena->block.memory, context->arena->block.bytes, stream, error);
}

thimble_status spoil_dead_operands(const Launch *launch, CudaStream stream, thimble_error *error) {
    const thimble_context *context = launch->context;
    const PlanProgram *program = geometry_program(&context->geometry);
    // In a repeat, the next round may still need what ends here.
    for (uint32_t i = 0; IS_ENABLED && !launch->is_repeated && i < launch->step->operand_count;
         i++) {
        uint32_t index = launch->step->operands[i];
        const PlanBuffer *buffer = &program->buffers[index];
        if (buffer->kind == BUFFER_ARENA && &program->steps[buffer->last_step] == launch->step) {
            TRY(spoil(context, context->addresses[index], context->geometry.buffer_bytes[index],
                      stream, error));
        }
    }
    return THIMBLE_OK;
}
