#include "base/library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace ptec {

void* load_symbol(const std::string& path, const char* symbol) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw Error("cannot load {}", path).note("{}", dlerror());
  void* address = dlsym(library, symbol);
  require(address != nullptr, "{} has no function {}", path, symbol);
  return address;
}

}  // namespace ptec
