#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace mir::tools {

inline constexpr int kDone = 0;
inline constexpr int kComparisonFailed = 1;
inline constexpr int kRefused = 2;

/// Declares a command's arguments. It keeps CLI11, which is slow to compile, in one source file.
/// A name without a dash is positional, and is required. The variables must outlive the parse.
class Arguments {
 public:
  explicit Arguments(CLI::App& app) : app_(app) {}

  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, std::string& value, const std::string& help,
              const std::vector<std::string>& choices = {});
  void option(const std::string& names, std::vector<std::string>& values, const std::string& help);
  void option(const std::string& names, int& value, int least, int most, const std::string& help);
  void option(const std::string& names, double& value, const std::string& help);

 private:
  CLI::App& app_;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Arguments& arguments) = 0;
  /// Returns the exit code. An Error becomes a message and kRefused.
  virtual int run() = 0;
};

struct NamedCommand {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

struct Tool {
  std::string name;
  std::string summary;
  std::string examples;
  /// A lone command with no name makes a tool without subcommands.
  std::vector<NamedCommand> commands;
};

int runTool(const Tool& tool, int argc, const char* const* argv);

}  // namespace mir::tools
