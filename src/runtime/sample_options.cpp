#include "runtime/sample_options.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <set>

#include "base/file.h"
#include "base/paths.h"

namespace ptec::inline runtime {

SampleOptions::Listener without_repeats(SampleOptions::Listener listener) {
  struct Heard {
    std::mutex mutex;
    std::set<std::string> lines;

    bool is_new(const std::string& line) {
      const std::lock_guard lock(mutex);
      return lines.insert(line).second;
    }
  };
  return [heard = std::make_shared<Heard>(), listener = std::move(listener)](const std::string& line, bool is_warning) {
    if (heard->is_new(line)) listener(line, is_warning);
  };
}

void look_beside(SampleOptions& options, const std::string& path) {
  const auto add = [&](const std::string& folder) {
    if (std::ranges::count(options.folders, folder) == 0) options.folders.push_back(folder);
  };
  const std::string bare = without_final_separators(path);
  if (is_folder(bare + '/')) add(bare + '/');
  add(folder_part(bare));
}

}  // namespace ptec::inline runtime
