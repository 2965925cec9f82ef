#include "runtime/sample_files.h"

#include <algorithm>
#include <cctype>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

namespace ptec::inline runtime {
namespace {

constexpr std::pair<SampleKind, std::string_view> sample_endings[] = {
    {SampleKind::arrays, ".npz .npy .safetensors .pt .pth"},
    {SampleKind::picture, ".jpg .jpeg .jpe .jfif .png"},
    {SampleKind::sound, ".wav .flac"},
};

// `above` holds the folders on the way here, as a link may lead back to one.
bool add_files_under(const std::string& folder, std::vector<std::string>& above, std::vector<std::string>& files) {
  const std::optional<std::vector<std::string>> paths = list_folder(folder, "");
  if (!paths) return false;
  if (std::ranges::any_of(above, [&](const std::string& other) { return same_file(folder, other); })) return true;
  above.push_back(folder);
  for (const std::string& path : *paths)
    if (!add_files_under(path, above, files)) files.push_back(path);
  above.pop_back();
  return true;
}

// Nobody takes these for samples.
bool belongs_to_model(const std::string& path) {
  return path.ends_with(".pt2") || path.ends_with(".pte") || path.ends_with(".ptd") ||
         path.ends_with("processor_config.json");
}

std::string first_few(const std::vector<std::string>& names) {
  constexpr size_t shown = 3;
  return join(std::span(names).first(std::min(names.size(), shown))) + (names.size() > shown ? ", ..." : "");
}

void add_folder(const std::string& folder, const std::vector<std::string>& inside, const SampleOptions::Listener& say,
                std::vector<SampleFile>& samples) {
  const size_t before = samples.size();
  std::vector<std::string> others;
  for (const std::string& path : inside) {
    const std::string name = path.substr(path.find_first_not_of('/', folder.size()));
    if (kind_by_name(path) != SampleKind::other)
      samples.push_back({path, name});
    else if (!belongs_to_model(path))
      others.push_back(name);
  }
  if (samples.size() == before) {
    Error error("the folder {} holds no samples", folder);
    if (!others.empty()) error.notes.push_back("it has " + first_few(others));
    throw std::move(error).help("ptec reads JPEG, PNG, WAV, FLAC, .npz, .npy, .safetensors and .pt files");
  }
  if (!others.empty())
    say(fmt::format("{}: {} left out, as ptec reads no samples with such endings: {}", folder,
                    counted(std::ssize(others), "file") + (others.size() == 1 ? " is" : " are"), first_few(others)),
        true);
}

}  // namespace

SampleKind kind_by_name(const std::string& path) {
  std::string ending = path.substr(std::min(path.rfind('.'), path.size()));
  for (char& c : ending) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const auto& [kind, endings] : sample_endings)
    if (std::ranges::count(split(endings, ' '), ending) > 0) return kind;
  return SampleKind::other;
}

std::optional<std::vector<std::string>> files_under(const std::string& folder) {
  std::vector<std::string> above, files;
  return add_files_under(folder, above, files) ? std::optional(files) : std::nullopt;
}

std::vector<SampleFile> find_samples(const std::vector<std::string>& paths, const SampleOptions::Listener& say) {
  std::vector<SampleFile> samples;
  for (const std::string& path : paths)
    if (const std::optional<std::vector<std::string>> inside = files_under(path))
      add_folder(path, *inside, say, samples);
    else
      samples.push_back({path, name_part(path)});
  return samples;
}

}  // namespace ptec::inline runtime
