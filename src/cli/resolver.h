// From the name of a model to what the library can read. python/ptec/_resolve.py does the same for the package.
#pragma once

#include "api/export_checkpoint.h"
#include "cli/python_helper.h"

namespace ptec::cli {

struct Resolved {
  std::string path;
  std::string tokenizer;  // The folder of the model's own, if it is a checkpoint.
};

// Downloads the model if it is a hub name, and likewise an adapter's base.
Resolved fetch_model(PythonHelper& python, const std::string& model, const LoadOptions& load, bool as_decoder);
// Does that, and exports a checkpoint that ptec does not build. The export lasts as long as `python` does.
Resolved resolve_model(PythonHelper& python, const std::string& model, const CompileOptions& options,
                       const ExportPurpose& purpose, bool as_decoder);

// OWNER/NAME, where there is no such owner's folder, and which is not named as our files are.
bool is_hub_name(const std::string& name);

}  // namespace ptec::cli
