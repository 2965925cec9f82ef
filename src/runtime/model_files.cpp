#include "runtime/model_files.h"

#include "base/file.h"
#include "formats/checkpoint/checkpoint.h"
#include "runtime/sample_files.h"
#include "runtime/stored_program.h"

namespace ptec::inline runtime {
namespace {

void add_inside(InputFiles& files, const std::string& folder, std::string_view suffix) {
  if (const auto paths = list_folder(folder, suffix))
    for (const std::string& path : *paths) files.add(path);
}

// The path, and the folder of its base if it is an adapter.
std::vector<std::string> with_base(const std::string& path) try {
  const std::optional<checkpoint::Base> base = checkpoint::base_of(path);
  if (base) return {path, base->folder};
  return {path};
} catch (const Error&) {
  return {path};  // Its reader refuses it.
}

}  // namespace

std::optional<AdapterBase> adapter_base(const std::string& path) {
  const std::optional<checkpoint::Base> base = within(path, [&] { return checkpoint::base_of(path); });
  if (!base) return std::nullopt;
  return AdapterBase{base->name, base->on_hub};
}

InputFiles model_files(const std::string& path, const std::string& weights) {
  InputFiles files;
  files.add(path);
  files.add(weights.empty() ? weights_beside(path) : weights);
  for (const std::string& folder : with_base(path))
    for (const char* suffix : {".safetensors", "adapter_model.bin"}) add_inside(files, folder, suffix);
  return files;
}

void add_inputs(InputFiles& files, const std::string& path) {
  files.add(path);
  for (const std::string& folder : with_base(path))
    for (const char* suffix : {".safetensors", "adapter_model.bin", ".index.json", "config.json", "tokenizer.json",
                               "tokens_map.json", ".jinja"})
      add_inside(files, folder, suffix);
}

void add_samples(InputFiles& files, const std::string& path) {
  for (const std::string& file : files_under(path).value_or(std::vector{path}))
    if (file == path || kind_by_name(file) != SampleKind::other) files.add(file);
}

}  // namespace ptec::inline runtime
