#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

#include "commands.h"
#include "common/model_options.h"
#include "common/npy.h"
#include "common/tensor_files.h"
#include "mir/intermediates.h"
#include "mir/model_files.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/support/read_guard.h"

namespace mir::tools {
namespace {

namespace fs = std::filesystem;

std::string describeElements(const Tensor& tensor) {
  std::vector<double> values = tensor.toReals();
  const size_t nans = std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) return nans == 0 ? "" : "\n  All are NaN.";
  const auto [least, most] = std::minmax_element(values.begin(), values.end());
  return fmt::format("\n  From {:.6g} to {:.6g}, with mean {:.6g} and {} NaN.", *least, *most,
                     std::accumulate(values.begin(), values.end(), 0.0) / values.size(), nans);
}

class RunCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model");
    inputs_.declare(arguments);
    arguments.option("--outputs", folder_, "The folder to write the outputs into");
    arguments.option("--format", format_, "NAME.npy (the default) or output_K.pb", {"npy", "pb"});
    arguments.option("--dump", dumped_,
                     "Also fetch this tensor of the model, without changing what is fused");
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    load_.feed(inputs_.fedInitializers(model_));
    // A run that is observed compiles the model itself.
    const Session session = dumped_.empty()
                                ? Session(model_, backend_, load_.options(backend_.precision))
                                : load_.openUnfused(model_);
    const std::vector<Tensor> inputs = inputs_.read(session);
    const std::vector<Item> items = itemsOf(session, runModel(session, inputs));
    if (!folder_.empty()) prepareFolder(items);
    for (const Item& item : items) {
      const std::string where = folder_.empty() ? "" : " -> " + write(item).string();
      std::cout << fmt::format("{}: {}{}{}\n", quote(item.name), item.tensor.type().toString(),
                               where, item.remark);
    }
    return kDone;
  }

 private:
  struct Item {
    std::string name;
    Tensor tensor;
    std::string protoStem;
    std::string remark;
  };

  RunWithIntermediates runModel(const Session& session, const std::vector<Tensor>& inputs) const {
    if (dumped_.empty()) return {.outputs = session.run(inputs)};
    return runAndFetch(model_, inputs, dumped_, createBackend(backend_),
                       load_.options(backend_.precision));
  }

  // The outputs, and then the tensors of --dump.
  std::vector<Item> itemsOf(const Session& session, const RunWithIntermediates& result) const {
    std::vector<Item> items;
    for (size_t i = 0; i < session.outputNames().size(); ++i) {
      items.push_back({.name = session.outputNames()[i],
                       .tensor = result.outputs[i],
                       .protoStem = fmt::format("output_{}", i)});
    }
    for (size_t i = 0; i < dumped_.size(); ++i) {
      const auto& [tensor, isRecomputed] = result.intermediates[i];
      std::string remark = describeElements(tensor);
      if (isRecomputed) {
        remark +=
            "\n  It was fused away, so the interpreter computed it from the nearest tensors of the "
            "run.";
      }
      items.push_back({.name = dumped_[i],
                       .tensor = tensor,
                       .protoStem = fmt::format("dump_{}", i),
                       .remark = remark});
    }
    return items;
  }

  // Every refusal comes before the first file is written.
  void prepareFolder(const std::vector<Item>& items) const {
    for (const Item& item : items) {
      if (format_ == "npy" && item.tensor.container() != Container::None) {
        fail("output {} has type {}, which .npy can't hold; use --format pb", quote(item.name),
             item.tensor.type().toString());
      }
    }
    std::error_code error;
    fs::create_directories(folder_, error);
    if (error) fail("can't create the folder {}: {}", folder_, error.message());
    protectModelFiles(model_);
    for (const Item& item : items) ReadGuard::checkOutput(pathOf(item));
  }

  fs::path pathOf(const Item& item) const {
    const bool isProto = format_ == "pb";
    return fs::path(folder_) / (isProto ? item.protoStem + ".pb" : fileNameFor(item.name) + ".npy");
  }

  fs::path write(const Item& item) const {
    fs::path path = pathOf(item);
    writeFileAtomically(path, [&](std::ostream& out) {
      if (format_ == "pb") {
        onnx::writeValue(item.tensor, item.name, out);
      } else {
        writeNpy(item.tensor, out);
      }
    });
    return path;
  }

  std::string model_;
  std::string folder_;
  std::string format_ = "npy";
  std::vector<std::string> dumped_;
  InputFlags inputs_;
  LoadFlags load_;
  BackendOptions backend_;
};

}  // namespace

std::unique_ptr<Command> makeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace mir::tools
