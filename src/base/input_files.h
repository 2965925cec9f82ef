// A mapping shows whatever is written to its file later, and has no pages past a new end. These notice that.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "base/os/os.h"

namespace ptec {

// Files as they were when they were added. One that is removed, or replaced by a rename, has not changed: a mapping
// keeps the old contents.
class InputFiles {
 public:
  // A path that leads to no regular file is left for its reader to refuse.
  void add(const std::string& path);
  // The path of one that has been written to since, or null. Safe in a handler of faults.
  const std::string* changed() const;
  void require_unchanged() const;
  // Refuses an output that is one of them, by any name.
  void require_apart(const std::string& output) const;

  // What `action` returns. A file that has changed is refused first, and takes the blame if it fails.
  template <class Action>
  auto guard(const Action& action) const {
    require_unchanged();
    try {
      return action();
    } catch (const std::exception&) {
      require_unchanged();
      throw;
    }
  }

 private:
  struct File {
    std::string path, absolute;
    os::FileStatus status;
  };
  std::map<std::pair<uint64_t, uint64_t>, File> files_;  // By identity.
};

// For a process that does one job: from now on, each file is watched for as long as it is mapped.
void watch_mapped_files();
// map_file's part in that, which lasts as long as the result.
std::shared_ptr<void> watch_while_mapped(const std::string& path);
// Refuses if any has changed, even one that is mapped no longer. Safe in a handler of faults otherwise.
void require_mapped_files_unchanged();

}  // namespace ptec
