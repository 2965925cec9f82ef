#pragma once

#include "cli/command.h"

namespace ptec::cli {

std::string overview();
std::string help_for(const Command& command, const std::deque<Flag>& flags);
// "did you mean X?" for the nearest of `known`, or nothing if none is near.
std::string suggestion(const std::string& typed, const std::vector<std::string>& known);
// For a flag's taker: refuses any other value, and suggests one.
void require_one_of(const std::vector<std::string>& choices, const std::string& value);

}  // namespace ptec::cli
