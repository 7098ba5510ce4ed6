// mir._native. The package in python/mir gives it its manners.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <mutex>
#include <sstream>

#include "arrays.h"
#include "converters.h"
#include "gil.h"
#include "gpu_tensors.h"
#include "mir/cuda_packages.h"
#include "mir/decoder_session.h"
#include "mir/loading.h"
#include "mir/open_model.h"
#include "mir/session.h"
#include "mir/support/denormals.h"
#include "mir/support/fork.h"
#include "mir/support/format.h"
#include "mir/test_case.h"

namespace mir::python {
namespace {

namespace nb = nanobind;
using Names = std::vector<std::string>;

// A model's strings needn't be UTF-8.
nb::str text(const std::string& bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

// Such as "f32" or "optional(seq(f32))".
std::string kindOf(const Type& type) {
  std::string kind(nameOf(type.element));
  if (type.container == Container::Sequence || type.container == Container::OptionalSequence)
    kind = "seq(" + kind + ")";
  if (type.container == Container::Optional || type.container == Container::OptionalSequence)
    kind = "optional(" + kind + ")";
  return kind;
}

// Rows of name, kind and shape.
nb::list signatureOf(const std::vector<NamedValue>& values) {
  nb::list rows;
  for (const auto& [name, value] : values) {
    nb::list shape;
    for (const Dim& extent : value.shape()) {
      if (extent.isConstant()) {
        shape.append(*extent.constant());
      } else {
        shape.append(extent.symbolName() ? std::string(*extent.symbolName()) : extent.toString());
      }
    }
    rows.append(nb::make_tuple(name, kindOf(value.type()), shape));
  }
  return rows;
}

nb::object signatureOf(const Graph* graph) {
  if (graph == nullptr) return nb::none();
  return nb::make_tuple(signatureOf(graph->inputs()), signatureOf(graph->outputs()));
}

nb::object describe(const OpenModel& model) {
  const onnx::Source* declarations = model.declarations();
  if (declarations == nullptr) return nb::none();
  const auto& [metadata, inputs, outputs] = declarations->description();
  const auto rowsOf = [](const std::vector<onnx::Declaration>& declarations) {
    nb::list rows;
    for (const onnx::Declaration& each : declarations)
      rows.append(nb::make_tuple(each.name, each.type, each.shape));
    return rows;
  };
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[text(key)] = text(value);
  return nb::make_tuple(
      rowsOf(inputs), rowsOf(outputs),
      nb::make_tuple(text(metadata.producer), text(metadata.graphName), text(metadata.domain),
                     text(metadata.description), metadata.version, properties,
                     text(metadata.graphDescription)));
}

nb::bytes toBinary(const Session& session) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);
  withoutGil([&] { writeParts(modelOf(session).parts(), out); });
  return nb::bytes(out.view().data(), out.view().size());
}

LoadOptions loadOptions(bool optimize, const std::map<std::string, int64_t>& dimensions) {
  LoadOptions options = {.optimize = optimize};
  for (const auto& [name, value] : dimensions) {
    if (value < 0) fail("the dimension {} can't be {}", quote(name), value);
    options.import.dimensions.set(name, value);
  }
  return options;
}

// Python's threads may meet in one Decoder, because its calls release the GIL.
class LockedDecoder {
 public:
  explicit LockedDecoder(DecoderSession decoder) : decoder_(std::move(decoder)) {
    for (const NamedValue& input : decoder_.graph().inputs()) untied_.push_back(input.name);
    for (const Tie& tie : decoder_.ties()) {
      tied_.push_back(tie.input);
      std::erase(untied_, tie.input);
    }
  }

  // Only for what doesn't touch the caches.
  const DecoderSession& model() const { return decoder_; }
  const Names& tied() const { return tied_; }
  const Names& untied() const { return untied_; }

  auto use(const auto& work, nb::handle runOptions = {}) {
    checkAfterFork();
    const auto takeTurn = [&] {
      const std::scoped_lock lock(mutex_);
      if (isInUse_) fail("a signal handler can't use a decoder that is in the middle of a step");
      const auto clear = [](bool* flag) { *flag = false; };
      const std::unique_ptr<bool, decltype(clear)> inUse(&isInUse_, clear);
      isInUse_ = true;
      return work(decoder_);
    };
    return withoutGil(takeTurn, runOptions);
  }

 private:
  // It has the GIL, so no thread of this process has taken the mutex since the fork.
  void checkAfterFork() {
    if (forks_ == forkCount()) return;
    if (!std::unique_lock(mutex_, std::try_to_lock))
      fail(
          "another thread was using this decoder when the process forked; fresh() gives a new one");
    forks_ = forkCount();
  }

  DecoderSession decoder_;
  Names tied_;
  Names untied_;
  std::recursive_mutex mutex_;
  bool isInUse_ = false;
  uint64_t forks_ = forkCount();
};

void bindModel(nb::module_& module) {
  nb::class_<ModelSource>(module, "Model")
      .def(nb::init<std::filesystem::path>())
      .def_static("of_bytes",
                  [](const nb::bytes& bytes) {
                    const std::string_view view(bytes.c_str(), bytes.size());
                    return withoutGil([&] { return ModelSource::ofBytes(view); });
                  })
      .def("with_data_folder", &ModelSource::withDataFolder)
      .def("describe", [](const ModelSource& self) { return describe(OpenModel(self)); });
}

// Values for the session's inputs, and then one for each of `fed`.
struct Feed {
  Feed(const Session& session, const nb::list& values, const Names& fed) {
    if (fed.empty()) {
      inputs = readInputs(values, session.inputNames());
      return;
    }
    Names names = session.inputNames();
    const size_t required = names.size();
    names.insert(names.end(), fed.begin(), fed.end());
    inputs = readInputs(values, names);
    for (size_t i = required; i < inputs.size(); ++i) options.overrides[names[i]] = inputs[i];
    inputs.resize(required);
  }

  std::vector<Tensor> inputs;
  RunOptions options;
};

nb::list run(const Session& session, const nb::list& values, const Names& fed, Names outputs,
             nb::handle runOptions, bool flushes, bool keepsOutputsOnDevice) {
  Feed feed(session, values, fed);
  feed.options.outputs = std::move(outputs);
  feed.options.keepsOutputsOnDevice = keepsOutputsOnDevice;
  const auto compute = [&] {
    const DenormalScope denormals(flushes || flushesDenormals());
    return session.run(feed.inputs, feed.options);
  };
  return toPython(withoutGil(compute, runOptions));
}

void runInto(const Session& session, const nb::list& values, const Names& fed,
             const nb::list& places, nb::handle runOptions, bool flushes) {
  const Feed feed(session, values, fed);
  std::vector<Tensor> outputs = borrowOutputs(places, session.outputNames());
  const auto compute = [&] {
    const DenormalScope denormals(flushes || flushesDenormals());
    session.run(feed.inputs, outputs, feed.options);
  };
  withoutGil(compute, runOptions);
}

// They arise without the GIL, perhaps in a run that compiles, and wait here for Python.
class Warnings {
 public:
  std::function<void(const std::string&)> listener() const {
    return [state = state_](const std::string& message) {
      const std::scoped_lock lock(state->mutex);
      state->messages.push_back(message);
    };
  }

  nb::list take() const {
    std::unique_lock lock(state_->mutex);
    const Names messages = std::exchange(state_->messages, {});
    lock.unlock();
    nb::list texts;
    for (const std::string& message : messages) texts.append(text(message));
    return texts;
  }

 private:
  struct State {
    ForkSafeMutex mutex;
    Names messages;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

void bindSession(nb::module_& module) {
  nb::class_<Warnings>(module, "Warnings").def(nb::init()).def("take", &Warnings::take);
  nb::class_<Session>(module, "Session")
      .def("__init__",
           [](Session* self, const ModelSource& model, const BackendOptions& backend, bool optimize,
              const std::map<std::string, int64_t>& dimensions, const Names& keptInFloat,
              bool skipsPadding, const nb::list& converters, const Warnings& warnings) {
             LoadOptions load = loadOptions(optimize, dimensions);
             load.skipPadding = skipsPadding;
             load.import.converters = readConverters(converters);
             load.warn = warnings.listener();
             load.keepInFloat = keptInFloat;
             withoutGil([&] { new (self) Session(model, backend, load); });
           })
      .def_prop_ro("input_names", &Session::inputNames)
      .def("signature", [](const Session& self) { return signatureOf(self.graph()); })
      .def_prop_ro("overridable_names",
                   [](const Session& self) { return self.signature().overridable; })
      .def_prop_ro("is_onnx", [](const Session& self) { return modelOf(self).isOnnx(); })
      .def("describe", [](const Session& self) { return describe(modelOf(self)); })
      .def("to_binary", toBinary)
      .def("run", run, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("run_into", runInto, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("release_memory",
           [](const Session& self) { withoutGil([&] { self.releaseMemory(); }); });
}

DecoderSession openDecoder(const ModelSource& model, const BackendOptions& backend,
                           const Names& keptInFloat, const std::optional<Names>& outputs,
                           const Names& inputs, bool usesFloat16Caches) {
  DecoderOptions options = {.usesFloat16Caches = usesFloat16Caches};
  if (outputs) {
    std::vector<Tie> ties;
    for (const std::string& output : *outputs) ties.push_back({output, inputs.at(ties.size())});
    options.ties = ties;
  }
  return withoutGil(
      [&] { return DecoderSession(model, backend, {.keepInFloat = keptInFloat}, options); });
}

void bindDecoder(nb::module_& module) {
  nb::class_<GenerateOptions>(module, "Sampling")
      .def(
          "__init__",
          [](GenerateOptions* self, std::optional<double> temperature, std::optional<int64_t> topK,
             std::optional<double> topP, std::optional<uint64_t> seed) {
            new (self) GenerateOptions{temperature, topK, topP, seed, std::vector<int64_t>()};
          },
          nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg().none());

  nb::class_<LockedDecoder>(module, "Decoder")
      .def(
          "__init__",
          [](LockedDecoder* self, const ModelSource& model, const BackendOptions& backend,
             const Names& keptInFloat, const std::optional<Names>& outputs, const Names& inputs,
             bool usesFloat16Caches) {
            new (self) LockedDecoder(
                openDecoder(model, backend, keptInFloat, outputs, inputs, usesFloat16Caches));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("fresh",
           [](const LockedDecoder& self) { return new LockedDecoder(self.model().fresh()); })
      .def("signature",
           [](const LockedDecoder& self) { return signatureOf(&self.model().graph()); })
      .def("stop_tokens", [](const LockedDecoder& self) { return self.model().stopTokens(); })
      .def_prop_ro("tied", &LockedDecoder::tied)
      .def_prop_ro("tied_outputs",
                   [](const LockedDecoder& self) {
                     Names names;
                     for (const Tie& tie : self.model().ties()) names.push_back(tie.output);
                     return names;
                   })
      .def(
          "run",
          [](LockedDecoder& self, const nb::list& values, nb::handle runOptions) {
            const std::vector<Tensor> inputs = readInputs(values, self.untied());
            return toPython(
                self.use([&](DecoderSession& decoder) { return decoder.run(inputs); }, runOptions));
          },
          nb::arg(), nb::arg().none())
      .def(
          "generate",
          [](LockedDecoder& self, const std::vector<int64_t>& ids, int64_t count,
             const GenerateOptions& options, nb::handle runOptions) {
            return self.use(
                [&](DecoderSession& decoder) { return decoder.generate(ids, count, options); },
                runOptions);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("length",
           [](LockedDecoder& self) {
             return self.use([](const DecoderSession& decoder) { return decoder.length(); });
           })
      .def("rewind",
           [](LockedDecoder& self, int64_t length) {
             self.use([&](DecoderSession& decoder) { decoder.rewind(length); });
           })
      .def("caches",
           [](LockedDecoder& self) {
             return toPython(self.use([](DecoderSession& decoder) { return decoder.caches(); }));
           })
      .def("set_caches", [](LockedDecoder& self, const nb::list& values) {
        const std::vector<Tensor> caches = readInputs(values, self.tied());
        self.use([&](DecoderSession& decoder) { decoder.setCaches(caches); });
      });
}

void bindTesting(nb::module_& module) {
  module.def("compare", [](const nb::list& values, double relative, double absolute) {
    const std::vector<Tensor> pair = readInputs(values, Names{"got", "want"});
    const Comparison result = compare(pair.at(0), pair.at(1), {relative, absolute});
    return nb::make_tuple(result.agrees(), result.elements, result.failures,
                          nb::tuple(nb::cast(result.worst.position)), result.worst.absolute,
                          result.worst.relative, result.worst.ulps, result.toString());
  });

  using Path = std::filesystem::path;
  nb::class_<TestCase>(module, "TestCase")
      .def(nb::init<Path>())
      .def_static("find", &TestCase::find)
      .def_prop_ro("model", &TestCase::model)
      .def_prop_ro("data_sets", &TestCase::dataSets)
      .def_prop_ro("input_names", [](const TestCase& self) { return self.signature().inputs; })
      .def_prop_ro("outputs",
                   [](const TestCase& self) {
                     nb::list rows;
                     for (const Type& type : self.signature().outputTypes)
                       rows.append(nb::make_tuple(self.signature().outputs[rows.size()],
                                                  kindOf(type), nb::none()));
                     return rows;
                   })
      .def("inputs",
           [](const TestCase& self, const Path& dataSet) { return toPython(self.inputs(dataSet)); })
      .def("overrides",
           [](const TestCase& self, const Path& dataSet) {
             nb::dict overrides;
             for (const auto& [name, value] : self.overrides(dataSet))
               overrides[text(name)] = toPython(std::vector{value})[0];
             return overrides;
           })
      .def("failures", [](const TestCase& self, const Path& dataSet, const nb::list& outputs) {
        nb::list failures;
        for (const OutputCheck& check :
             self.check(dataSet, readInputs(outputs, self.signature().outputs))) {
          if (!check.comparison.agrees()) failures.append(text(check.toString()));
        }
        return failures;
      });
}

void bindAll(nb::module_& module) {
  // Objects that a user's globals keep until exit are no leak.
  nb::set_leak_warnings(false);
  watchForExit();
  module.attr("version") = MIR_VERSION;
  module.attr("can_flush_denormals") = canFlushDenormals();
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  nb::class_<BackendOptions>(module, "Backend")
      .def("__init__",
           [](BackendOptions* self, std::string name, int threads, std::string precision,
              uintptr_t stream) {
             new (self) BackendOptions{std::move(name), threads, std::move(precision),
                                       reinterpret_cast<void*>(stream)};
           })
      .def("check", [](const BackendOptions& self) { withoutGil([&] { createBackend(self); }); });
  module.def("add_cuda_packages", cuda::addPackageFolder);
  bindGpuTensor(module);
  bindConverters(module);
  bindModel(module);
  bindSession(module);
  bindDecoder(module);
  bindTesting(module);
}

}  // namespace
}  // namespace mir::python

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_native, module) { mir::python::bindAll(module); }
