#include "base/input_files.h"

#include <sys/stat.h>

#include <filesystem>
#include <list>
#include <mutex>

#include "base/error.h"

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
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  std::error_code ignored;
  files_.try_emplace({status.st_dev, status.st_ino},
                     File{path, std::filesystem::absolute(path, ignored), status.st_size, status.st_mtim.tv_sec,
                          status.st_mtim.tv_nsec});
}

const std::string* InputFiles::changed() const {
  for (const auto& [id, file] : files_) {
    struct stat now{};
    if (stat(file.absolute.c_str(), &now) != 0 || id.first != now.st_dev || id.second != now.st_ino) continue;
    if (now.st_size != file.size || now.st_mtim.tv_sec != file.seconds || now.st_mtim.tv_nsec != file.nanoseconds)
      return &file.path;
  }
  return nullptr;
}

void InputFiles::require_unchanged() const {
  if (const std::string* path = changed())
    throw Error("{} changed while it was in use", *path).help("start again, once nothing is writing to it");
}

void InputFiles::require_apart(const std::string& output) const {
  struct stat status{};
  if (stat(output.c_str(), &status) != 0) return;
  const auto found = files_.find({status.st_dev, status.st_ino});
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
