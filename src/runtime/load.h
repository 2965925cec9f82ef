#pragma once

#include <set>

#include "ir/method.h"
#include "passes/pipeline.h"
#include "runtime/options.h"

namespace ptec::inline runtime {

// Reads and imports an export. Errors name the file.
Method load_method(const std::string& path, const LoadOptions& options);
// The same for several. A bound or shape applies to those that have its input or symbol, of which there must be one.
// The buffers in `state` are state even in a model that only reads them.
std::vector<Method> load_methods(const std::vector<Source>& sources, const LoadOptions& options,
                                 const Pipeline& pipeline = Pipeline(), const std::set<std::string>& state = {});
// A checkpoint that is given no method's name stands for all the methods of its family.
std::vector<Source> with_all_methods(const std::vector<Source>& sources);

}  // namespace ptec::inline runtime
