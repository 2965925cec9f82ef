#include "api/input_files.h"

#include "api/loading/stored_program.h"
#include "base/file.h"

namespace ptec {
namespace {

void add_inside(InputFiles& files, const std::string& folder, std::string_view suffix) {
  if (const auto paths = list_folder(folder, suffix))
    for (const std::string& path : *paths) files.add(path);
}

}  // namespace

InputFiles model_files(const std::string& path, const std::string& weights) {
  InputFiles files;
  files.add(path);
  files.add(weights.empty() ? weights_beside(path) : weights);
  add_inside(files, path, ".safetensors");
  return files;
}

void add_inputs(InputFiles& files, const std::string& path) {
  files.add(path);
  for (const char* suffix :
       {".safetensors", ".npz", ".npy", ".index.json", "config.json", "tokenizer.json", "tokens_map.json", ".jinja"})
    add_inside(files, path, suffix);
}

void add_inputs(InputFiles& files, const QuantizeOptions& options) {
  files.add(options.statistics);
  for (const Source& samples : options.samples) add_inputs(files, samples.path);
}

}  // namespace ptec
