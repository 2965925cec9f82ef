#pragma once

#include "api/model.h"
#include "verify/options.h"

namespace ptec::inline api {

// Runs the bytes of a .pte, whoever wrote it, beside the export. A program that is wrong is a result, not an Error.
Verification verify(const std::string& model, const std::string& program, const VerifyOptions& options = {});

}  // namespace ptec::inline api
