// A program's plugin of any kind, as the library calls it.
#ifndef THIMBLE_TENSORRT_PLUGIN_ADAPTER_H
#define THIMBLE_TENSORRT_PLUGIN_ADAPTER_H

#include "plugin_v3.h"

namespace thimble_tensorrt {

// What a plugin may allocate from. No budget counts it.
class PluginResources : public nvinfer1::IPluginResourceContext, nvinfer1::IGpuAllocator {
  public:
    PluginResources() = default;
    PluginResources(const PluginResources &) = delete;
    ~PluginResources() override {
        thimble_gpu_close(gpu_);
    }

    nvinfer1::IGpuAllocator *getGpuAllocator() const noexcept override {
        return const_cast<PluginResources *>(this);
    }
    nvinfer1::IErrorRecorder *getErrorRecorder() const noexcept override {
        return nullptr;
    }

  private:
    void *allocate(uint64_t size, uint64_t, nvinfer1::AllocatorFlags) noexcept override {
        void *memory = nullptr;
        if (gpu_ || thimble_gpu_open(thimble_gpu_current(), &gpu_, nullptr) == THIMBLE_OK) {
            thimble_gpu_allocate(gpu_, size, &memory, nullptr);
        }
        return memory;
    }
    void free(void *memory) noexcept override {
        thimble_gpu_free(gpu_, memory);
    }
    bool deallocate(void *memory) noexcept override {
        this->free(memory);
        return true;
    }

    thimble_gpu *gpu_ = nullptr;
};

// The tensors of a plugin, in each of the forms that its calls take.
struct PluginTensors {
    PluginTensors() = default;
    // With `skipped` 1, the batch is left out.
    explicit PluginTensors(const thimble_trt_ports &ports, int skipped = 0)
        : inputs(ports.input_count), outputs(ports.output_count) {
        for (int i = 0; i < inputs + outputs; i++) {
            const thimble_shape_range &shapes = ports.items[i].shapes;
            const nvinfer1::Dims min = from_axis(shapes.min, skipped);
            nvinfer1::PluginTensorDesc tensor = {from_axis(shapes.max, skipped),
                                                 to_data_type(ports.items[i].type),
                                                 nvinfer1::TensorFormat::kLINEAR, 1};
            largest.push_back(tensor);
            dims.push_back(tensor.dims);
            types.push_back(tensor.type);
            for (int axis = 0; axis < min.nbDims; axis++) {
                tensor.dims.d[axis] = min.d[axis] == tensor.dims.d[axis] ? min.d[axis] : -1;
            }
            ranges.push_back({tensor, min, dims.back(), from_axis(shapes.opt, skipped)});
            bool has_batch = skipped && shapes.max.rank > 0;
            batch = has_batch && shapes.max.dims[0] > batch ? static_cast<int>(shapes.max.dims[0])
                                                            : batch;
        }
    }

    static nvinfer1::Dims from_axis(const thimble_shape &shape, int first) {
        nvinfer1::Dims dims = {};
        for (int axis = first; axis < shape.rank; axis++) {
            dims.d[dims.nbDims++] = static_cast<nvinfer1::DimSize>(shape.dims[axis]);
        }
        return dims;
    }

    int inputs = 0;
    int outputs = 0;
    int batch = 0;
    std::vector<nvinfer1::DynamicPluginTensorDesc> ranges;
    std::vector<nvinfer1::PluginTensorDesc> largest;
    std::vector<nvinfer1::Dims> dims;
    std::vector<nvinfer1::DataType> types;
};

// Gives a thimble_trt_object the functions of `Kind`, which derives from it.
template <typename Kind> class PluginAdapter : public thimble_trt_object {
  public:
    using Ports = const thimble_trt_ports *;
    using Self = thimble_trt_object *;

    // Takes over the plugin, and gives null for none.
    template <typename Plugin> static Self adopt(Plugin *plugin) {
        return plugin ? new Kind(plugin) : nullptr;
    }

  protected:
    PluginAdapter() : thimble_trt_object() {
        clone = [](Self self) { return adopt(of(self).plugin->clone()); };
        destroy = [](Self self) { delete &of(self); };
        find_shapes = [](Self self, thimble_plugin_node *node, const thimble_plugin_port *inputs,
                         int count, int shape_count) {
            return of(self).output_shapes(node, inputs, count, shape_count);
        };
        find_types = [](Self self, Ports ports, thimble_type *types) -> const char * {
            PluginTensors tensors(*ports);
            std::vector<nvinfer1::DataType> found(static_cast<size_t>(self->output_count));
            bool is_found = of(self).output_types(tensors, found.data());
            for (int i = 0; i < self->output_count; i++) {
                types[i] = thimble_trt_element_type(static_cast<int>(found[i]));
                is_found = is_found && types[i];
            }
            return is_found ? nullptr : "it gave its outputs no types that Thimble has";
        };
        supports = [](Self self, Ports ports, int port) {
            return of(self).takes(of(self).tensors_of(*ports), port);
        };
        configure = [](Self self, Ports ports, size_t *workspace, thimble_trt_fields *state) {
            const char *reason = of(self).prepare(of(self).tensors_of(*ports), *workspace);
            *state = {static_cast<int>(of(self).state_.size()), of(self).state_.data()};
            return reason;
        };
        start = [](Self self) { return of(self).start_for_engine(); };
        attach = [](Self self) { return of(self).copy_for_context(); };
        set_shapes = [](Self self, Ports ports) {
            of(self).now_ = of(self).tensors_of(*ports);
            return of(self).take_shapes();
        };
        enqueue = [](Self self, void *const *inputs, void *const *outputs, void *workspace,
                     void *stream) -> int {
            return of(self).run(inputs, outputs, workspace, static_cast<cudaStream_t>(stream));
        };
    }

    PluginTensors tensors_of(const thimble_trt_ports &ports) const {
        return PluginTensors(ports, has_batch_);
    }

    bool has_batch_ = false;
    PluginTensors now_;
    std::vector<thimble_trt_field> state_;
    std::unique_ptr<PluginResources> resources_; // of a context

  private:
    static Kind &of(Self self) {
        return *static_cast<Kind *>(self);
    }
};

} // namespace thimble_tensorrt

#endif
