#pragma once

#include <string>

namespace ptec {

// The address of `symbol` in the shared library at `path`, which stays loaded. Refuses with the loader's reason.
void* load_symbol(const std::string& path, const char* symbol);

}  // namespace ptec
