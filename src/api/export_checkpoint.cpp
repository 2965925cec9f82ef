#include "api/export_checkpoint.h"

#include <algorithm>

#include "api/input_files.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/json.h"
#include "base/python_servers.h"
#include "base/worker.h"

namespace ptec::inline api {
namespace {

// How the names end of what transformers, timm and sentence-transformers read.
constexpr std::string_view checkpoint_endings[] = {
    ".safetensors", ".bin",        ".index.json", "config.json", "modules.json", "tokenizer.json", "tokens_map.json",
    "_tokens.json", "/vocab.json", "/vocab.txt",  "/merges.txt", ".model",       ".jinja"};

// compile() checks its own inputs, but sees only the export.
void require_apart_from(const std::string& folder, const std::vector<std::string>& outputs) {
  if (std::ranges::none_of(outputs, [](const std::string& output) { return file_exists(output); })) return;
  InputFiles own;
  for (const std::string& file : files_under(folder).value_or(std::vector<std::string>()))
    if (std::ranges::any_of(checkpoint_endings, [&](std::string_view ending) { return file.ends_with(ending); }))
      own.add(file);
  for (const std::string& output : outputs) own.require_apart(output);
}

}  // namespace

bool asks_for_decoder(const LoadOptions& options) {
  return options.context != 0 || options.chunk != 0 || options.all_logits || options.shapes.contains("tokens");
}

std::string export_checkpoint(const std::string& folder, const std::string& scratch, const CompileOptions& options,
                              const ExportPurpose& purpose) {
  require_apart_from(folder, purpose.outputs);
  const LoadOptions& load = options.load;
  const JsonValue sizes{{"shapes", purpose.shapes.empty() ? std::vector{load.shapes} : purpose.shapes},
                        {"among_several", purpose.among_several},
                        {"bounds", load.bounds},
                        {"all_fixed", options.backend == npu_backend()},
                        {"context", load.context},
                        {"chunk", load.chunk},
                        {"all_logits", load.all_logits}};
  const std::string python = load.python.empty() ? find_python() : load.python;
  const auto exporter = start_python(PythonServer::exporter, python, {folder, scratch, json_text(sizes)});
  try {
    return result_in(exporter->channel().receive().text(), python);
  } catch (const Channel::Closed&) {
    throw Error("{} did not export the model to the end", python)
        .note("it ended with {}", exporter->stop())
        .help("check that there is memory for the model in f32, and that this Python can import torch");
  }
}

}  // namespace ptec::inline api
