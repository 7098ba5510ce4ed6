// Run and RunWithBinding.

#include <algorithm>
#include <optional>

#include "memory.h"
#include "mir/support/denormals.h"
#include "mir/support/format.h"
#include "options.h"
#include "sessions.h"
#include "values.h"

struct OrtIoBinding {
  struct Output {
    std::string name;
    /// The caller's memory, if the result is to be written there.
    std::optional<mir::Tensor> place;
    std::optional<mir::Tensor> result = {};
  };

  std::map<std::string, mir::Tensor> inputs;
  std::vector<Output> outputs;
};

namespace mir::stand_in {
namespace {

using Output = OrtIoBinding::Output;

// Takes the inputs out of `feed`, and so leaves the values for initializers.
std::vector<Tensor> takeInputs(const Session& session, std::map<std::string, Tensor>& feed) {
  const onnx::Signature& signature = session.signature();
  for (const auto& [name, value] : feed) {
    if (std::count(signature.inputs.begin(), signature.inputs.end(), name) == 0 &&
        std::count(signature.overridable.begin(), signature.overridable.end(), name) == 0)
      fail("there is no input named {}", quote(name));
  }
  std::vector<Tensor> inputs;
  for (const std::string& name : signature.inputs) {
    auto entry = feed.extract(name);
    if (!entry) fail("the input {} is missing", quote(name));
    inputs.push_back(std::move(entry.mapped()));
  }
  return inputs;
}

void checkResult(const Output& output, const Tensor& result) {
  if (result.container() != Container::None) {
    throw Refusal(ORT_NOT_IMPLEMENTED,
                  fmt::format("the output {} is a {}, and MIR's stand-in has only tensors",
                              quote(output.name), result.type().toString()));
  }
  if (output.place && output.place->type() != result.type()) {
    fail("the output {} is {}, but the tensor for it is {}", quote(output.name),
         result.type().toString(), output.place->type().toString());
  }
}

// Results are copied to their places afterwards, because a place may be an input too.
void run(const OrtSession& session, const OrtRunOptions* given, OrtIoBinding& binding) {
  if (binding.outputs.empty()) fail("at least one output must be asked for");
  RunOptions options = {.overrides = binding.inputs};
  const std::vector<Tensor> inputs = takeInputs(session.session, options.overrides);
  if (given != nullptr) options.shouldStop = [given] { return given->terminate.load(); };
  for (const Output& output : binding.outputs) options.outputs.push_back(output.name);

  const DenormalScope denormals(session.flushesDenormals || flushesDenormals());
  const std::vector<Tensor> results = session.session.run(inputs, options);
  for (size_t i = 0; i < results.size(); ++i) checkResult(binding.outputs[i], results[i]);
  for (size_t i = 0; i < results.size(); ++i) {
    Output& output = binding.outputs[i];
    if (output.place) std::copy_n(results[i].data(), results[i].byteSize(), output.place->data());
    output.result = output.place.value_or(results[i]);
  }
}

void runOnce(OrtSession* session, const OrtRunOptions* options, const char* const* inputNames,
             const OrtValue* const* inputs, size_t inputCount, const char* const* outputNames,
             size_t outputCount, OrtValue** outputs) {
  OrtIoBinding binding;
  for (size_t i = 0; i < inputCount; ++i)
    binding.inputs[required(required(inputNames)[i])] = required(required(inputs)[i])->tensor;
  for (size_t i = 0; i < outputCount; ++i) {
    binding.outputs.push_back({required(required(outputNames)[i])});
    if (required(outputs)[i] != nullptr) binding.outputs[i].place = outputs[i]->tensor;
  }
  run(*required(session), options, binding);
  for (size_t i = 0; i < outputCount; ++i) {
    if (outputs[i] == nullptr) outputs[i] = new OrtValue{binding.outputs[i].result.value()};
  }
}

void bindOutput(OrtIoBinding& binding, const std::string& name,
                const std::optional<Tensor>& place) {
  const auto isSame = [&](const Output& output) { return output.name == name; };
  auto found = std::find_if(binding.outputs.begin(), binding.outputs.end(), isSame);
  if (found == binding.outputs.end()) found = binding.outputs.emplace(found);
  *found = {name, place, place};
}

void serveBindings(OrtApi& api) {
  using Binding = OrtIoBinding*;
  serve(api.CreateIoBinding, [](OrtSession*, auto out) { *required(out) = new OrtIoBinding; });
  serveRelease(api.ReleaseIoBinding);
  serve(api.BindInput, [](Binding binding, const char* name, const OrtValue* value) {
    required(binding)->inputs[required(name)] = required(value)->tensor;
  });
  serve(api.BindOutput, [](Binding binding, const char* name, const OrtValue* value) {
    bindOutput(*required(binding), required(name), required(value)->tensor);
  });
  serve(api.BindOutputToDevice, [](Binding binding, const char* name, const OrtMemoryInfo*) {
    bindOutput(*required(binding), required(name), std::nullopt);
  });
  api.ClearBoundInputs = [](Binding binding) noexcept { binding->inputs.clear(); };
  api.ClearBoundOutputs = [](Binding binding) noexcept { binding->outputs.clear(); };
  accept(api.SynchronizeBoundInputs, api.SynchronizeBoundOutputs);

  serve(api.GetBoundOutputNames, [](const OrtIoBinding* binding, OrtAllocator* allocator,
                                    char** buffer, size_t** lengths, size_t* count) {
    std::string names;
    std::vector<size_t> sizes;
    for (const Output& output : required(binding)->outputs) {
      names += output.name;
      sizes.push_back(output.name.size());
    }
    *required(count) = sizes.size();
    *required(buffer) = allocateCopy<char>(allocator, names);
    *required(lengths) = allocateCopy<size_t>(allocator, sizes);
  });
  serve(api.GetBoundOutputValues,
        [](const OrtIoBinding* binding, OrtAllocator* allocator, OrtValue*** out, size_t* count) {
          std::vector<Tensor> results;
          for (const Output& output : required(binding)->outputs) {
            if (!output.result) fail("no run has given the output {} yet", quote(output.name));
            results.push_back(*output.result);
          }
          *required(count) = results.size();
          *required(out) = allocateCopy<OrtValue*>(allocator, std::vector<OrtValue*>(*count));
          for (size_t i = 0; i < *count; ++i) (*out)[i] = new OrtValue{results[i]};
        });
}

}  // namespace

void serveRuns(OrtApi& api) {
  serve(api.Run, [](auto... arguments) { runOnce(arguments...); });
  serve(api.RunWithBinding, [](OrtSession* session, auto options, const OrtIoBinding* binding) {
    // The entry's type says const, though its meaning is to fill the binding's outputs.
    run(*required(session), options, *const_cast<OrtIoBinding*>(required(binding)));
  });
  serveBindings(api);
}

}  // namespace mir::stand_in
