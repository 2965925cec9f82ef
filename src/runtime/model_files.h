#pragma once

#include <optional>

#include "base/input_files.h"

namespace ptec::inline runtime {

// The model that an adapter is merged into.
struct AdapterBase {
  std::string name;
  bool on_hub = false;  // It has to be in the hub's cache by the time that the adapter is read.
};
// Nothing unless the path is a folder with an adapter.
std::optional<AdapterBase> adapter_base(const std::string& path);

// The files that stay mapped while a model runs. `weights` is a program's .ptd, if it is not the one beside it.
InputFiles model_files(const std::string& path, const std::string& weights = "");
// Adds whatever is read for a path: the file, or the weights and settings in the folder.
void add_inputs(InputFiles& files, const std::string& path);
// Adds the file, or the samples under the folder.
void add_samples(InputFiles& files, const std::string& path);

}  // namespace ptec::inline runtime
