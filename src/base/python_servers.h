// What ptec asks of Python, it asks of a process of its own, which runs modules of the package that ptec carries.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ptec {

// Each gives the command that starts the server, to which its arguments may be added.
std::vector<std::string> text_server_command(const std::string& python);
std::vector<std::string> exporter_command(const std::string& python);
std::vector<std::string> stock_runtime_command(const std::string& python);

// Of a reply from one of the first two. Throws the error that it holds instead.
std::string result_in(std::string_view reply, const std::string& python);

}  // namespace ptec
