#pragma once

#include "report/description.h"
#include "runtime/options.h"

namespace ptec::inline api {

Description inspect(const std::string& path, bool with_graph = false, const LoadOptions& options = {});

}  // namespace ptec::inline api
