#include "api/export_checkpoint.h"

#include "base/environment.h"
#include "base/json.h"
#include "base/python_servers.h"
#include "base/worker.h"

namespace ptec::inline api {

std::string export_checkpoint(const std::string& folder, const std::string& scratch, const CompileOptions& options,
                              const std::vector<std::map<std::string, std::vector<int64_t>>>& shapes) {
  const LoadOptions& load = options.load;
  const JsonValue sizes{{"shapes", shapes.empty() ? std::vector{load.shapes} : shapes},
                        {"bounds", load.bounds},
                        {"all_fixed", options.backend == npu_backend()},
                        {"context", load.context},
                        {"chunk", load.chunk},
                        {"all_logits", load.all_logits}};
  const std::string python = load.python.empty() ? find_python() : load.python;
  std::vector<std::string> command = exporter_command(python);
  command.insert(command.end(), {folder, scratch, json_text(sizes)});
  WorkerProcess exporter([&](Channel&) { become(command); });
  try {
    return result_in(exporter.channel().receive().text(), python);
  } catch (const Channel::Closed&) {
    throw Error("{} did not export the model to the end", python)
        .note("it ended with {}", exporter.stop())
        .help("check that there is memory for the model in f32, and that this Python can import torch");
  }
}

}  // namespace ptec::inline api
