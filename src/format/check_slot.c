#include "format/check_slot.h"

#include <inttypes.h>

thimble_status check_verdict(const PlanCheck *check, int64_t slot, thimble_error *error) {
    if (slot == 0 || !check_can_fail(check->kind)) {
        return THIMBLE_OK;
    }
    if (check->kind == CHECK_INDEX) {
        return FAIL(error, THIMBLE_ERROR_INDEX,
                    "node \"%s\": the index %" PRId64 " is out of range; it must be %s",
                    check->node, slot > 0 ? slot - 1 : slot, check->subject);
    }
    if (check->kind == CHECK_SHAPE) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "node \"%s\" gave a size that does not fit the nodes after it%s", check->node,
                    check->subject);
    }
    return FAIL(error, THIMBLE_ERROR_OVERFLOW,
                "layer \"%s\" overflowed: a value passed 65504, where FP16 ends. Build the engine "
                "with calibration samples like this input, which finds all such layers, or keep "
                "this layer in FP32. From sm_80 on, BF16 has the range too",
                check->node);
}
