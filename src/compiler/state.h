// Decides where the state of a program's methods lies, and which of it they share.
#pragma once

#include "compiler/options.h"
#include "ir/method.h"
#include "passes/pipeline.h"

namespace ptec::inline compiler {

// A method for each source, with its state plan. Refuses a buffer that one writes and another reads, unless
// CompileOptions::state says what is meant.
std::vector<Method> load_with_state(const std::vector<Source>& sources, const CompileOptions& options,
                                    const Pipeline& pipeline);

// The buffers that any of the methods share, sorted.
std::vector<std::string> shared_buffers(const std::vector<Method>& methods);
// The shared buffers that only other methods write.
std::vector<std::string> written_elsewhere(const Method& method);

}  // namespace ptec::inline compiler
