#include "common/command_line.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "mir/error.h"
#include "mir/support/read_guard.h"

namespace mir::tools {
namespace {

CLI::Option* requiredIfPositional(CLI::Option* option) {
  return option->required(!option->nonpositional());
}

int refuse(const std::string& message) {
  std::cerr << "error: " << message << '\n';
  return kRefused;
}

}  // namespace

void Arguments::flag(const std::string& names, bool& value, const std::string& help) {
  app_.add_flag(names, value, help);
}

void Arguments::option(const std::string& names, std::string& value, const std::string& help,
                       const std::vector<std::string>& choices) {
  CLI::Option* option = requiredIfPositional(app_.add_option(names, value, help));
  if (!choices.empty()) option->check(CLI::IsMember(choices));
}

void Arguments::option(const std::string& names, std::vector<std::string>& values,
                       const std::string& help) {
  CLI::Option* option = requiredIfPositional(app_.add_option(names, values, help));
  // Otherwise `--dim a=1 model.onnx` would take the model as a second dimension.
  if (option->nonpositional()) option->allow_extra_args(false);
}

void Arguments::option(const std::string& names, int& value, int least, int most,
                       const std::string& help) {
  app_.add_option(names, value, help)->check(CLI::Range(least, most));
}

void Arguments::option(const std::string& names, double& value, const std::string& help) {
  app_.add_option(names, value, help)->check(CLI::NonNegativeNumber);
}

int runTool(const Tool& tool, int argc, const char* const* argv) {
  // A write past a size limit then fails as a full disk does, and the partial file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    CLI::App app(tool.summary, tool.name);
    app.footer(tool.examples);
    app.set_version_flag("--version", tool.name + " " MIR_VERSION);
    Command* chosen = nullptr;
    for (const auto& [name, summary, command] : tool.commands) {
      CLI::App* parser = &app;
      if (!name.empty()) {
        app.require_subcommand(1);
        parser = app.add_subcommand(name, summary);
        parser->footer("");
      }
      parser->callback([&chosen, parsed = command.get()] { chosen = parsed; });
      Arguments arguments(*parser);
      command->declare(arguments);
    }
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? kDone : kRefused;
    }
    const ReadGuard guard;
    const int status = chosen->run();
    std::cout.flush();
    if (!std::cout) return refuse("can't write to standard output");
    return status;
  } catch (const Error& error) {
    return refuse(error.what());
  } catch (const std::system_error& error) {
    return refuse(error.what());
  } catch (const std::bad_alloc&) {
    return refuse("out of memory");
  }
}

}  // namespace mir::tools
