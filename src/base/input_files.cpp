#include "base/input_files.h"

#include <list>
#include <mutex>

#include "base/error.h"
#include "base/paths.h"

namespace ptec {
namespace {

struct Watched {
  std::recursive_mutex mutex;  // The handler of a fault may take it on a thread that holds it.
  std::list<InputFiles> files;
};
// Never destroyed, so that a mapping may outlive main(). Null in a library.
Watched* watched = nullptr;

}  // namespace

void InputFiles::add(const std::string& path) {
  const std::optional<os::FileStatus> status = os::status_of(path);
  if (status && status->kind == os::FileStatus::Kind::regular)
    files_.try_emplace(status->identity, File{path, absolute_path(path), *status});
}

const std::string* InputFiles::changed() const {
  for (const auto& [identity, file] : files_) {
    const std::optional<os::FileStatus> now = os::status_of(file.absolute);
    if (now && now->identity == identity && *now != file.status) return &file.path;
  }
  return nullptr;
}

void InputFiles::require_unchanged() const {
  if (const std::string* path = changed())
    throw Error("{} changed while it was in use", *path).help("start again, once nothing is writing to it");
}

void InputFiles::require_apart(const std::string& output) const {
  const std::optional<os::FileStatus> status = os::status_of(output);
  if (!status) return;
  const auto found = files_.find(status->identity);
  if (found == files_.end()) return;
  const std::string& input = found->second.path;
  throw Error("the output {} is also an input{}", output, input == output ? "" : ", as " + input)
      .help("choose another name for it");
}

void watch_mapped_files() {
  if (!watched) watched = new Watched;
}

std::shared_ptr<void> watch_while_mapped(const std::string& path) {
  if (!watched) return nullptr;
  InputFiles file;
  file.add(path);
  const std::lock_guard lock(watched->mutex);
  return {nullptr, [entry = watched->files.insert(watched->files.end(), std::move(file))](void*) {
            const std::lock_guard again(watched->mutex);
            if (!entry->changed()) watched->files.erase(entry);
          }};
}

void require_mapped_files_unchanged() {
  if (!watched) return;
  const std::lock_guard lock(watched->mutex);
  for (const InputFiles& file : watched->files) file.require_unchanged();
}

}  // namespace ptec
