#pragma once

#include <memory>

#include "common/command_line.h"

namespace mir::tools {

std::unique_ptr<Command> makeInfoCommand();
std::unique_ptr<Command> makeRunCommand();
std::unique_ptr<Command> makePlanCommand();
std::unique_ptr<Command> makeTestCommand();
std::unique_ptr<Command> makeGoldenCommand();
std::unique_ptr<Command> makeVerifyCommand();
std::unique_ptr<Command> makeBenchCommand();
std::unique_ptr<Command> makeProfileCommand();
std::unique_ptr<Command> makeOpsCommand();

}  // namespace mir::tools
