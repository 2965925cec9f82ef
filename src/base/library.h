#pragma once

#include <string>

namespace ptec {

// The address of `symbol` in the shared library at `path`, which stays loaded. Refuses with the loader's reason.
// It is for a worker's one thread: if the parent had loaded the library, the worker gets an instance of its own.
void* load_symbol(const std::string& path, const char* symbol);

}  // namespace ptec
