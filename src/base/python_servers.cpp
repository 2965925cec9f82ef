#include "base/python_servers.h"

#include "base/error.h"
#include "base/text.h"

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
constexpr Module examples_module{
    "_examples",
#include <python/_examples.inc>
};
constexpr Module exporter_module{
    "_exporter",
#include <python/_exporter.inc>
};
constexpr Module hub_module{
    "_hub",
#include <python/_hub.inc>
};
constexpr Module pooling_module{
    "_pooling",
#include <python/_pooling.inc>
};
constexpr Module pretrained_module{
    "_pretrained",
#include <python/_pretrained.inc>
};
constexpr Module recipes_module{
    "_recipes",
#include <python/_recipes.inc>
};
constexpr Module sentences_module{
    "_sentences",
#include <python/_sentences.inc>
};
constexpr Module serve_module{
    "_serve",
#include <python/_serve.inc>
};
constexpr Module sizes_module{
    "_sizes",
#include <python/_sizes.inc>
};
constexpr Module stock_runtime_module{
    "_stock_runtime",
#include <python/_stock_runtime.inc>
};
constexpr Module text_module{
    "_text",
#include <python/_text.inc>
};

// The last is the server itself.
std::vector<Module> modules_of(PythonServer server) {
  if (server == PythonServer::stock_runtime) return {stock_runtime_module};
  if (server == PythonServer::text) return {errors_module, text_module, hub_module, sentences_module, serve_module};
  return {errors_module,  text_module,       hub_module,     sizes_module,   examples_module,
          pooling_module, pretrained_module, recipes_module, exporter_module};
}

}  // namespace

std::unique_ptr<WorkerProcess> start_python(PythonServer server, const std::string& python,
                                            const std::vector<std::string>& arguments) {
  using enum WorkerProcess::Errors;
  // Windows allows a command 32,000 letters, so the other modules follow as a message.
  std::vector<std::string> command{python, "-c", bootstrap_module.source, channel_module.source};
  command.insert(command.end(), arguments.begin(), arguments.end());
  auto process = std::make_unique<WorkerProcess>(command, server == PythonServer::stock_runtime ? kept : dropped);
  std::vector<std::string_view> fields;
  for (const Module& module : modules_of(server)) fields.insert(fields.end(), {module.name, module.source});
  try {
    process->channel().send(bytes_of(join(fields, {"\0", 1})));
  } catch (const Channel::Closed&) {
    // The caller learns of it with its first message, as it would a moment later.
  }
  return process;
}

std::string result_in(std::string_view reply, const std::string& python) {
  const std::vector<std::string_view> parts = split(reply, '\0');
  if (parts[0] == "ok" && parts.size() > 1) return std::string(reply.substr(parts[0].size() + 1));
  if (parts[0] != "error" || parts.size() < 3) throw Bug("Python failed: {}", parts.back());
  Error error("{}", parts[1]);
  error.notes.assign(parts.begin() + 3, parts.end());
  if (parts[2].find("pip install") != std::string_view::npos) error.notes.push_back("the Python is " + python);
  throw std::move(error).help("{}", parts[2]);
}

}  // namespace ptec
