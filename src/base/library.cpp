#include "base/library.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "base/file.h"

namespace ptec {
namespace {

// The sanitizers refuse a library that would look past their own malloc.
#ifndef __has_feature
#define __has_feature(name) 0
#endif
constexpr int own_symbols_first =
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) ? 0 : RTLD_DEEPBIND;

// The loader knows a library by its file, so a second instance needs a second file. It stays open for good.
std::string copy_of(const std::string& path) {
  const Bytes file = map_file(path);
  const int copy = memfd_create("ptec", MFD_CLOEXEC);
  for (ByteSpan rest = file.span(); !rest.empty();) {
    const ssize_t written = copy < 0 ? -1 : write(copy, rest.data(), rest.size());
    if (written <= 0) throw Error("cannot load {}", path).note("{}", std::strerror(errno));
    rest = rest.subspan(written);
  }
  return fmt::format("/proc/self/fd/{}", copy);
}

void* load(const std::string& path) {
  // A fork has what its parent loaded, but not the threads that it started, and would wait for those for ever.
  const link_map* inherited = nullptr;
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD))
    dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&inherited));
  void* library = inherited ? dlopen(copy_of(inherited->l_name).c_str(), RTLD_NOW | RTLD_LOCAL | own_symbols_first)
                            : dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw Error("cannot load {}", path).note("{}", dlerror());
  return library;
}

}  // namespace

void* load_symbol(const std::string& path, const char* symbol) {
  static std::map<std::string, void*> loaded;
  void*& library = loaded[path];
  if (!library) library = load(path);
  void* address = dlsym(library, symbol);
  require(address != nullptr, "{} has no function {}", path, symbol);
  return address;
}

}  // namespace ptec
