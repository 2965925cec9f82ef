// What ptec asks of Python, it asks of a process of its own, which runs modules of the package that ptec carries.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/worker.h"

namespace ptec {

enum class PythonServer : uint8_t { text, exporter, stock_runtime };

// Only the stock runtime's errors are kept.
std::unique_ptr<WorkerProcess> start_python(PythonServer server, const std::string& python,
                                            const std::vector<std::string>& arguments = {});

// Of a reply from one of the first two. Throws the error that it holds instead.
std::string result_in(std::string_view reply, const std::string& python);

}  // namespace ptec
