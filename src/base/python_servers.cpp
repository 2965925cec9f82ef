#include "base/python_servers.h"

namespace ptec {
namespace {

struct Module {
  const char* name;
  const char* source;
};

constexpr Module bootstrap_module{
    "_bootstrap",
#include <python/_bootstrap.inc>
};
constexpr Module channel_module{
    "_channel",
#include <python/_channel.inc>
};
constexpr Module errors_module{
    "_errors",
#include <python/_errors.inc>
};
constexpr Module serve_module{
    "_serve",
#include <python/_serve.inc>
};
constexpr Module stock_runtime_module{
    "_stock_runtime",
#include <python/_stock_runtime.inc>
};
constexpr Module text_module{
    "_text",
#include <python/_text.inc>
};

std::vector<std::string> server_command(const std::string& python, std::initializer_list<Module> modules) {
  std::vector<std::string> command{python, "-c", bootstrap_module.source, std::to_string(modules.size())};
  for (const Module& module : modules) {
    command.emplace_back(module.name);
    command.emplace_back(module.source);
  }
  return command;
}

}  // namespace

std::vector<std::string> text_server_command(const std::string& python) {
  return server_command(python, {errors_module, channel_module, text_module, serve_module});
}

std::vector<std::string> stock_runtime_command(const std::string& python) {
  return server_command(python, {channel_module, stock_runtime_module});
}

}  // namespace ptec
