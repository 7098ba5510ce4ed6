#include <iostream>

#include "commands.h"
#include "common/model_options.h"
#include "example_inputs.h"
#include "mir/verifier.h"

namespace mir::tools {
namespace {

class VerifyCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.option("MODEL", model_, "The model");
    arguments.option("-o,--reproducer", reproducer_,
                     "The folder for a fault's reproducer (default: reproducer)");
    inputs_.declare(arguments);
    load_.declare(arguments);
    declareBackendFlags(arguments, backend_);
  }

  int run() override {
    load_.feed(inputs_.fedInitializers(model_));
    const std::shared_ptr<const Backend> backend = createBackend(backend_);
    const Session session = load_.openUnfused(model_);
    const std::vector<Tensor> inputs = inputs_.read(session, model_);
    std::cout << describeInputs(session, inputs) << std::flush;
    const Verdict verdict =
        verifyModel(model_, inputs, backend,
                    {load_.options(backend_.precision), backend_.precision, reproducer_});
    std::cout << verdict.toString();
    return verdict.passes() ? kDone : kComparisonFailed;
  }

 private:
  std::string model_;
  std::string reproducer_ = "reproducer";
  ExampleInputFlags inputs_;
  LoadFlags load_;
  BackendOptions backend_;
};

}  // namespace

std::unique_ptr<Command> makeVerifyCommand() { return std::make_unique<VerifyCommand>(); }

}  // namespace mir::tools
