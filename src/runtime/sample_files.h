// Which files the paths of samples stand for.
#pragma once

#include "runtime/sample_options.h"

namespace ptec::inline runtime {

enum class SampleKind : uint8_t { other, arrays, picture, sound };
// By its ending, in capitals or not.
SampleKind kind_by_name(const std::string& path);

// Every file in a folder and its sub-folders that is not hidden. Nothing if it is no folder.
std::optional<std::vector<std::string>> files_under(const std::string& folder);

struct SampleFile {
  std::string path;
  std::string name;  // From the folder that was given, or else without any folder.
};
// The paths, with each folder replaced by the samples under it. `say` is warned of the files that are left out.
std::vector<SampleFile> find_samples(const std::vector<std::string>& paths, const SampleOptions::Listener& say);

}  // namespace ptec::inline runtime
