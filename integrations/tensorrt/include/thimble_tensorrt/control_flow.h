// Loops, conditionals, and the layers that bound them.
#ifndef THIMBLE_TENSORRT_CONTROL_FLOW_H
#define THIMBLE_TENSORRT_CONTROL_FLOW_H

#include "tensor.h"

namespace nvinfer1 {

class ILoop;
class IIfConditional;

class ILoopBoundaryLayer : public ILayer {
  public:
    inline ILoop *getLoop() const noexcept;
};

class IRecurrenceLayer : public ILoopBoundaryLayer {};

class ITripLimitLayer : public ILoopBoundaryLayer {
  public:
    TripLimit getTripLimit() const noexcept {
        return get("mode").as<TripLimit>();
    }
};

class IIteratorLayer : public ILoopBoundaryLayer {
  public:
    THIMBLE_PROPERTY(int32_t, Axis, "axis")
    THIMBLE_PROPERTY(bool, Reverse, "is_reversed")
};

class ILoopOutputLayer : public ILoopBoundaryLayer {
  public:
    THIMBLE_PROPERTY(int32_t, Axis, "axis")

    LoopOutput getLoopOutput() const noexcept {
        return get("mode").as<LoopOutput>();
    }
};

class ILoop : public thimble_tensorrt::Part {
  public:
    ITripLimitLayer *addTripLimit(ITensor &tensor, TripLimit limit) noexcept {
        return add<ITripLimitLayer>(THIMBLE_TRT_TRIP_LIMIT, {&tensor}, {{"mode", limit}});
    }
    IRecurrenceLayer *addRecurrence(ITensor &initial) noexcept {
        return add<IRecurrenceLayer>(THIMBLE_TRT_RECURRENCE, {&initial});
    }
    IIteratorLayer *addIterator(ITensor &tensor, int32_t axis = 0, bool reverse = false) noexcept {
        return add<IIteratorLayer>(THIMBLE_TRT_ITERATOR, {&tensor},
                                   {{"axis", axis}, {"is_reversed", reverse}});
    }
    ILoopOutputLayer *addLoopOutput(ITensor &tensor, LoopOutput kind, int32_t axis = 0) noexcept {
        return add<ILoopOutputLayer>(THIMBLE_TRT_LOOP_OUTPUT, {&tensor},
                                     {{"mode", kind}, {"axis", axis}});
    }
};

class IIfConditionalBoundaryLayer : public ILayer {
  public:
    inline IIfConditional *getConditional() const noexcept;
};

class IConditionLayer : public IIfConditionalBoundaryLayer {};
class IIfConditionalInputLayer : public IIfConditionalBoundaryLayer {};
class IIfConditionalOutputLayer : public IIfConditionalBoundaryLayer {};

class IIfConditional : public thimble_tensorrt::Part {
  public:
    IConditionLayer *setCondition(ITensor &condition) noexcept {
        return add<IConditionLayer>(THIMBLE_TRT_CONDITION, {&condition});
    }
    IIfConditionalInputLayer *addInput(ITensor &input) noexcept {
        return add<IIfConditionalInputLayer>(THIMBLE_TRT_CONDITIONAL_INPUT, {&input});
    }
    IIfConditionalOutputLayer *addOutput(ITensor &ifTrue, ITensor &ifFalse) noexcept {
        return add<IIfConditionalOutputLayer>(THIMBLE_TRT_CONDITIONAL_OUTPUT, {&ifTrue, &ifFalse});
    }
};

inline ILoop *ILoopBoundaryLayer::getLoop() const noexcept {
    return listed<ILoop>("owner", 0);
}

inline IIfConditional *IIfConditionalBoundaryLayer::getConditional() const noexcept {
    return listed<IIfConditional>("owner", 0);
}

} // namespace nvinfer1

#endif
