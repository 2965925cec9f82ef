#include "api/load.h"

#include "base/file.h"
#include "import/import.h"

namespace ptec {

Method load_method(const std::string& path, const LoadOptions& options) {
  const Bytes file = map_file(path);
  Method method = within(path, [&] { return import_program(pt2::read(file), {options.bounds, options.shapes}); });
  file.release();
  return method;
}

}  // namespace ptec
