// Hugging Face's cache of downloads. Python fills it, and this only looks.
#pragma once

#include <string>

namespace ptec::checkpoint {

// Whether it has the form NAME or OWNER/NAME.
bool may_be_on_hub(const std::string& name);
// The folder with that model's files, or nothing if the cache has none. An empty revision is the main branch.
std::string cached_snapshot(const std::string& name, const std::string& revision);

}  // namespace ptec::checkpoint
