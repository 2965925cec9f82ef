// Private to this folder.
#pragma once

#include "api/options.h"
#include "ir/method.h"

namespace ptec {

// Reads and imports an export. Errors name the file.
Method load_method(const std::string& path, const LoadOptions& options);

}  // namespace ptec
