// Tells an IProgressMonitor of a build's stages.
#ifndef THIMBLE_TENSORRT_PROGRESS_H
#define THIMBLE_TENSORRT_PROGRESS_H

#include "config_types.h"

#include <thimble/builder.h>

namespace thimble_tensorrt {

class Progress : public Object {
  public:
    explicit Progress(nvinfer1::IProgressMonitor *monitor) : monitor_(monitor) {
    }
    ~Progress() override {
        finish_phase();
    }

    thimble_progress for_library() {
        return {monitor_ ? report : nullptr, this};
    }

  private:
    static bool report(void *user, const char *stage, int64_t done, int64_t total) {
        return static_cast<Progress *>(user)->advance(stage, done, total);
    }

    // A stage may count bytes, which a phase's 32 bits cannot, so each has a hundred steps.
    bool advance(const char *stage, int64_t done, int64_t total) {
        const int32_t steps = 100;
        int64_t reached = total > 0 ? done * steps / total : 0;
        if (phase_ != stage || reached < completed_) {
            finish_phase();
            phase_ = stage;
            completed_ = 0;
            monitor_->phaseStart(stage, nullptr, steps);
        }
        bool goes_on = true;
        while (goes_on && completed_ < reached) {
            goes_on = monitor_->stepComplete(stage, completed_++);
        }
        return goes_on;
    }

    void finish_phase() {
        if (!phase_.empty()) {
            monitor_->phaseFinish(phase_.c_str());
        }
    }

    nvinfer1::IProgressMonitor *monitor_;
    std::string phase_;
    int32_t completed_ = 0;
};

} // namespace thimble_tensorrt

#endif
