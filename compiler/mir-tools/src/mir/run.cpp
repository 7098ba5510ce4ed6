#include <iostream>

#include "common/model_options.h"
#include "common/npy.h"
#include "common/tensor_files.h"
#include "mir/commands.h"
#include "mir/support/files.h"
#include "mir/support/format.h"

namespace mir::tools {
namespace {

namespace fs = std::filesystem;

class RunCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model");
    inputs_.declare(arguments);
    arguments.option("--outputs", folder_, "The folder to write the outputs into");
    arguments.option("--format", format_, "NAME.npy (the default) or output_K.pb", {"npy", "pb"});
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    const Session session = load_.open(model_, backend_);
    const std::vector<Tensor> outputs = session.run(inputs_.read(session));
    for (size_t i = 0; format_ == "npy" && !folder_.empty() && i < outputs.size(); ++i) {
      if (outputs[i].container() == Container::None) continue;
      fail("output {} has type {}, which .npy can't hold; use --format pb",
           quote(session.outputNames()[i]), outputs[i].type().toString());
    }
    std::error_code error;
    if (!folder_.empty()) fs::create_directories(folder_, error);
    if (error) fail("can't create the folder {}: {}", folder_, error.message());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = session.outputNames()[i];
      const std::string where = folder_.empty() ? "" : " -> " + write(outputs[i], name, i).string();
      std::cout << fmt::format("{}: {}{}\n", quote(name), outputs[i].type().toString(), where);
    }
    return kDone;
  }

 private:
  fs::path write(const Tensor& tensor, const std::string& name, size_t position) const {
    const bool isProto = format_ == "pb";
    fs::path path = fs::path(folder_) /
                    (isProto ? fmt::format("output_{}.pb", position) : fileNameFor(name) + ".npy");
    writeFileAtomically(path, [&](std::ostream& out) {
      isProto ? onnx::writeTensor(tensor, name, out) : writeNpy(tensor, out);
    });
    return path;
  }

  std::string model_;
  std::string folder_;
  std::string format_ = "npy";
  InputFlags inputs_;
  LoadFlags load_;
  BackendOptions backend_;
};

}  // namespace

std::unique_ptr<Command> makeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace mir::tools
