#include "api/inspect.h"

#include "cli/flags.h"
#include "cli/text.h"

namespace ptec::cli {
namespace {

Status inspect_command(Call& call) {
  std::string model;
  bool graph = false;
  LoadOptions options;
  add_model(call, model);
  call.add("--graph", "Print the whole graph too", graph);
  add_options(call, load_options(options));
  call.parse();
  Text text(call);
  model = text.prepare(model, options);
  call.console.show(inspect(model, graph, options));
  return done;
}

const Command inspect_entry{5,
                            "inspect",
                            "Show the inputs, outputs, state and ops of an export or a program",
                            inspect_command,
                            {{"model.pt2 --graph", "See the graph as ptec has simplified it"},
                             {"model.pte", "See which kernels and backends an app must link"}}};

}  // namespace
}  // namespace ptec::cli
