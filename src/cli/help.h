#pragma once

#include "cli/command.h"

namespace ptec::cli {

std::string overview();
std::string help_for(const Command& command, const std::deque<Flag>& flags);
// "did you mean X?" for the nearest of `known`, or nothing if none is near.
std::string suggestion(const std::string& typed, const std::vector<std::string>& known);

}  // namespace ptec::cli
