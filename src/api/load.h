// Private to this folder.
#pragma once

#include "api/options.h"
#include "ir/method.h"

namespace ptec {

// What `action` returns. An Error from it gains the file's name.
template <class Action>
auto within(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.within(path);
  }
}

// Reads and imports an export. Errors name the file.
Method load_method(const std::string& path, const LoadOptions& options);
// The same for several. A bound or shape applies to those that have its input or symbol, of which there must be one.
std::vector<Method> load_methods(const std::vector<std::string>& paths, const LoadOptions& options);

}  // namespace ptec
