// A program in the style of most, on ONNX Runtime's C++ wrappers. Usage: ort_wrappers cpu|cuda
// MODEL
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>

static void print(const std::string &label, const Ort::Value &value) {
    std::cout << label << ":";
    size_t count = value.GetTensorTypeAndShapeInfo().GetElementCount();
    std::for_each_n(value.GetTensorData<float>(), count, [](float x) { std::cout << " " << x; });
    std::cout << "\n";
}

int main(int, char **words) {
    Ort::Env env(ORT_LOGGING_LEVEL_ERROR, "wrappers");
    env.DisableTelemetryEvents();
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1).DisableMemPattern();
    if (std::string(words[1]) == "cuda") {
        Ort::CUDAProviderOptions cuda;
        cuda.Update({{"device_id", "0"}});
        options.AppendExecutionProvider_CUDA_V2(*cuda);
    }
    Ort::Session session(env, words[2], options);
    Ort::AllocatorWithDefaultOptions allocator;
    auto rate = session.GetModelMetadata().LookupCustomMetadataMapAllocated("rate", allocator);
    std::cout << "rate " << rate.get() << "\n";

    std::vector<std::string> names = session.GetInputNames();
    std::vector<const char *> pointers;
    std::vector<Ort::Value> inputs;
    for (size_t i = 0; i < names.size(); i++) {
        auto shape = session.GetInputTypeInfo(i).GetTensorTypeAndShapeInfo().GetShape();
        std::replace(shape.begin(), shape.end(), -1, 2);
        inputs.push_back(Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size()));
        size_t count = inputs[i].GetTensorTypeAndShapeInfo().GetElementCount();
        std::generate_n(inputs[i].GetTensorMutableData<float>(), count,
                        [next = 1.0F]() mutable { return next++; });
        pointers.push_back(names[i].c_str());
    }
    const char *wanted[] = {"y", "absent"};
    print("y", session.Run({}, pointers.data(), inputs.data(), inputs.size(), wanted, 1)[0]);
    try {
        session.Run({}, pointers.data(), inputs.data(), inputs.size(), wanted, 2);
    } catch (const Ort::Exception &failure) {
        std::cout << "code " << failure.GetOrtErrorCode() << "\n";
    }

    Ort::IoBinding binding(session);
    for (size_t i = 0; i < names.size(); i++) {
        binding.BindInput(pointers[i], inputs[i]);
    }
    binding.BindOutput("z", Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
    session.Run(Ort::RunOptions{nullptr}, binding);
    print(binding.GetOutputNames()[0], binding.GetOutputValues()[0]);
}
