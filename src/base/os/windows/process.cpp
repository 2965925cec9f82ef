#include <algorithm>
#include <thread>

#include "base/os/windows/win32.h"

// After windows.h, which it needs.
#include <psapi.h>

// The C runtime's own splitting of the command line, which no header declares.
extern "C" int __wgetmainargs(int* count, wchar_t*** words, wchar_t*** environment, int wildcards, int* settings);

namespace ptec::os {
namespace {

std::string file_of(HMODULE module) {
  std::wstring path(longest_path, L'\0');
  path.resize(GetModuleFileNameW(module, path.data(), longest_path));
  return followed_path(narrowed(path));
}

// The shells leave wildcards to the program. Whether a word was quoted cannot be told, and a prompt may end in ? or *,
// so only the likes of *.npz and samples\* count.
std::vector<std::string> expanded(const std::string& word) {
  const std::string folder = word.substr(0, word.find_last_of(conventions.separators) + 1);
  const std::string name = word.substr(folder.size());
  if (name.find("*.") == std::string::npos && (folder.empty() || !name.ends_with('*'))) return {word};
  WIN32_FIND_DATAW entry{};
  HANDLE search = FindFirstFileW(widened(word).c_str(), &entry);
  if (search == INVALID_HANDLE_VALUE) return {word};
  const std::shared_ptr<void> closer(search, FindClose);
  std::vector<std::string> paths;
  do
    if (entry.cFileName[0] != L'.') paths.push_back(folder + narrowed(entry.cFileName));
  while (FindNextFileW(search, &entry));
  std::ranges::sort(paths);
  return paths.empty() ? std::vector{word} : paths;
}

double seconds_in(FILETIME time) {
  return static_cast<double>(uint64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime) * 1e-7;
}

}  // namespace

constinit const Conventions conventions{.family = Family::windows,
                                        .separators = "/\\",
                                        .list_separator = ';',
                                        .program_suffix = ".exe",
                                        .python = "python.exe",
                                        .scripts_folder = "Scripts",
                                        .home_variable = "USERPROFILE"};

// Those of main() have lost the letters that the code page lacks.
std::vector<std::string> arguments(int, char**) {
  int count = 0, settings = 0;
  wchar_t **words = nullptr, **environment = nullptr;
  __wgetmainargs(&count, &words, &environment, /*wildcards=*/0, &settings);
  std::vector<std::string> given;
  for (int k = 1; k < count; ++k) std::ranges::move(expanded(narrowed(words[k])), std::back_inserter(given));
  return given;
}

std::string environment_variable(const char* name) {
  const std::wstring wide_name = widened(name);
  std::wstring value(GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  if (!value.empty()) value.resize(GetEnvironmentVariableW(wide_name.c_str(), value.data(), value.size()));
  return narrowed(value);
}

void set_environment_variable(const char* name, const std::string& value) {
  SetEnvironmentVariableW(widened(name).c_str(), value.empty() ? nullptr : widened(value).c_str());
}

std::string executable_path() { return file_of(nullptr); }

std::string module_path() {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<const wchar_t*>(&conventions), &module);
  return file_of(module);
}

uint64_t process_id() { return GetCurrentProcessId(); }

double cpu_seconds() {
  FILETIME created{}, ended{}, kernel{}, user{};
  GetProcessTimes(GetCurrentProcess(), &created, &ended, &kernel, &user);
  return seconds_in(kernel) + seconds_in(user);
}

uint64_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters.PeakWorkingSetSize;
}

int available_cpus() { return std::max<int>(1, std::thread::hardware_concurrency()); }

void* load_symbol(const std::string& path, const char* symbol) {
  // What it needs in turn is looked for beside it, and never in the current folder.
  HMODULE library = LoadLibraryExW(widened(absolute_path(path)).c_str(), nullptr,
                                   LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (!library) throw_last_error();
  return reinterpret_cast<void*>(GetProcAddress(library, symbol));
}

}  // namespace ptec::os
