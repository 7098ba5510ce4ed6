// Prints what an ordinary client sees of a model that computes y = x * gain and z = -x.

#include <fmt/ranges.h>
#include <onnxruntime_cxx_api.h>

#include <array>
#include <fstream>
#include <iterator>
#include <span>

namespace {

const std::array kInputs = {"x", "gain"};
const std::array kOutputs = {"z", "y"};

Ort::Value wrap(std::span<float> data, const std::vector<int64_t>& shape) {
  const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(host, data.data(), data.size(), shape.data(), shape.size());
}

void print(std::string_view label, const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  fmt::print("{} {} {}\n", label, info.GetShape(),
             fmt::join(std::span(value.GetTensorData<float>(), info.GetElementCount()), " "));
}

void printCode(std::string_view label, const auto& work) {
  try {
    work();
    fmt::print("{}: no error\n", label);
  } catch (const Ort::Exception& error) {
    fmt::print("{}: error {}\n", label, static_cast<int>(error.GetOrtErrorCode()));
  }
}

void printType(const Ort::AllocatedStringPtr& name, const Ort::TypeInfo& type) {
  const auto info = type.GetTensorTypeAndShapeInfo();
  fmt::print("{} {} {} {} [{}]\n", name.get(), static_cast<int>(type.GetONNXType()),
             static_cast<int>(info.GetElementType()), info.GetShape(),
             fmt::join(info.GetSymbolicDimensions(), ","));
}

void describe(const Ort::Session& session) {
  const Ort::AllocatorWithDefaultOptions allocator;
  for (size_t i = 0; i < session.GetInputCount(); ++i)
    printType(session.GetInputNameAllocated(i, allocator), session.GetInputTypeInfo(i));
  for (size_t i = 0; i < session.GetOutputCount(); ++i)
    printType(session.GetOutputNameAllocated(i, allocator), session.GetOutputTypeInfo(i));
  const Ort::ModelMetadata metadata = session.GetModelMetadata();
  fmt::print("{} {}\n", metadata.GetGraphNameAllocated(allocator).get(), metadata.GetVersion());
  for (const auto& key : metadata.GetCustomMetadataMapKeysAllocated(allocator)) {
    fmt::print("{}={}\n", key.get(),
               metadata.LookupCustomMetadataMapAllocated(key.get(), allocator).get());
  }
  fmt::print("{}\n", metadata.LookupCustomMetadataMapAllocated("absent", allocator) == nullptr);
}

// Returns an output, which must outlive the session.
Ort::Value run(Ort::Session session) {
  std::vector<float> x = {1, 2, 3, 4};
  std::vector<float> gain = {10};
  std::vector<float> y(4);
  const std::array inputs = {wrap(x, {2, 2}), wrap(gain, {1})};
  std::array outputs = {Ort::Value(nullptr), wrap(y, {2, 2})};
  const auto runWith = [&](const Ort::RunOptions& options, const char* const* names) {
    session.Run(options, names, inputs.data(), 2, kOutputs.data(), outputs.data(), 2);
  };
  runWith(Ort::RunOptions(nullptr), kInputs.data());
  print("y", outputs[1]);

  Ort::IoBinding binding(session);
  binding.BindInput("x", wrap(x, {2, 2}));
  binding.BindInput("gain", inputs[1]);
  binding.BindOutput("y", wrap(x, {2, 2}));
  binding.ClearBoundOutputs();
  binding.BindOutput("z", Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
  binding.BindOutput("y", outputs[1]);
  x[0] = 7;
  session.Run(Ort::RunOptions(), binding);
  for (size_t i = 0; i < 2; ++i) print(binding.GetOutputNames()[i], binding.GetOutputValues()[i]);

  printCode("name", [&] { runWith(Ort::RunOptions(), kOutputs.data()); });
  printCode("stopped", [&] { runWith(Ort::RunOptions().SetTerminate(), kInputs.data()); });
  printCode("too few bytes", [&] { wrap(x, {3, 2}); });
  return std::move(outputs[0]);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) return 2;
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2).AddConfigEntry("session.set_denormal_as_zero", "1");
  describe(Ort::Session(environment, arguments[1], options));
  std::ifstream file(arguments[1], std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  print("z", run(Ort::Session(environment, bytes.data(), bytes.size(), options)));
  printCode("absent", [&] { Ort::Session(environment, "absent.onnx", options); });
  printCode("damaged", [&] { Ort::Session(environment, "\xff\xff\xff", 3, options); });
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
