// All that ptec asks of the operating system and the standard library cannot give. Each folder here holds a system's
// answers, and posix/ those that Linux and macOS share. Strings are UTF-8, and failures throw std::system_error.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ptec::os {

// For std::filesystem. Its own conversions of text do not keep every letter on Windows.
std::filesystem::path path_of(std::string_view text);
std::string text_of(const std::filesystem::path& path);  // With slashes.

enum class Family : uint8_t { gnu_linux, macos, windows };

struct Conventions {
  Family family;
  std::string_view separators;  // Of a path's parts. A slash is always one.
  char list_separator;          // Of the folders in PATH.
  const char* program_suffix;
  const char* python;          // The interpreter's file.
  const char* scripts_folder;  // Of a Python environment.
  const char* home_variable;
};
extern const Conventions conventions;

// Owns a descriptor, or a handle on Windows.
class Handle {
 public:
  explicit Handle(intptr_t value = none) : value_(value) {}
  Handle(Handle&& other) noexcept : value_(std::exchange(other.value_, none)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Handle();
  // Unlike the destructor, this reports a failure.
  void close();

  intptr_t value() const { return value_; }
  explicit operator bool() const { return value_ != none; }

 private:
  static constexpr intptr_t none = -1;
  intptr_t value_;
};

// Files

// Both give `path` itself if the system cannot say. The second follows links, as far as the path exists.
std::string absolute_path(const std::string& path);
std::string followed_path(const std::string& path);

struct FileStatus {
  enum class Kind : uint8_t { regular, folder, other };
  bool operator==(const FileStatus&) const = default;

  Kind kind;
  std::pair<uint64_t, uint64_t> identity;  // Its disk, and its number there.
  uint64_t size;
  uint64_t modified;  // In ticks of the system's own.
};
// With links followed. Nothing if the path leads nowhere. Safe in a handler of faults.
std::optional<FileStatus> status_of(const std::string& path);
FileStatus status_of(const Handle& file);
bool takes_new_files(const std::string& folder);
// The standard library has no name for this failure.
bool is_over_quota(const std::error_code& failure);
// Safe in a handler of faults. Failure is ignored.
void remove_file(const char* path);

// Never waits, even for a pipe.
Handle open_to_read(const std::string& path);
// These three are for reading and writing. The first refuses a path that exists.
Handle create_file(const std::string& path);
// Vanishes with the process, however that ends, unless it is kept. Empty if the system or the disk has no such files.
Handle create_transient_file(const std::string& path);
// Has no name, and vanishes.
Handle create_scratch_file();
// `path` is the one that it was created for.
void keep_file(const Handle& file, const std::string& path);

// Takes the room on the disk now, where the system can.
void resize_file(const Handle& file, uint64_t size);
void write_at(const Handle& file, uint64_t offset, std::span<const std::byte> bytes);
// Read-only, and outlives the handle.
std::shared_ptr<const std::byte> map(const Handle& file, size_t size);

// Memory

// Zeroed, and huge where the system allows. Null if there is no room. Both are safe in a handler of faults.
std::byte* allocate_pages(size_t size);
void free_pages(std::byte* start, size_t size);
// Hints about a part of a mapped file.
void prefetch_pages(std::span<const std::byte> bytes);
void release_pages(std::span<const std::byte> bytes);

// This process

// Sets up the allocator, the standard streams and the console of a process that is ours alone.
void prepare_process();
// What main() was given, after the program's name.
std::vector<std::string> arguments(int count, char** words);
// Empty if it is not set.
std::string environment_variable(const char* name);
// An empty value removes it.
void set_environment_variable(const char* name, const std::string& value);
// The program, and the program or shared library that holds this code, with links followed. Empty if unknown.
std::string executable_path();
std::string module_path();

uint64_t process_id();
double cpu_seconds();
uint64_t peak_resident_bytes();
// How many CPUs this process may run on, and its container may use.
int available_cpus();

enum class Stream : uint8_t { input, output, errors };
bool is_terminal(Stream stream);
// From standard input, without its ending. Nothing once there are no more.
std::optional<std::string> read_line();

// Runs no destructor and flushes nothing.
[[noreturn]] void exit_now(int status);
enum class Fatal : uint8_t { signal, crash, bad_address, unreadable_page };
// `handler` is called as the process is about to end. If it returns, the process ends as it would have.
void before_fatal_end(void (*handler)(Fatal));

// Other processes

// Both move all the bytes, or return false because the other end is gone. While they wait they call `waiting` some ten
// times a second, which may throw.
bool send(const Handle& connection, std::span<const std::byte> bytes, void (*waiting)());
bool receive(const Handle& connection, std::span<std::byte> bytes, void (*waiting)());

struct Child {
  Handle connection;     // To its standard input, in both directions.
  intptr_t process = 0;  // For kill() and wait_for().
};
// A name with no folder is looked for in PATH alone. The child's output goes nowhere, nor do its errors unless `errors`
// is a file. Ctrl-C does not reach it.
Child spawn(const std::vector<std::string>& command, const Handle& errors);
// A child that is already ending keeps its own cause.
void kill(intptr_t process);

struct Ending {
  std::optional<int> status;  // If it exited.
  bool killed = false;        // From outside, as when memory runs out.
  std::string cause;          // Without a status: such as "signal 11, Segmentation fault".
};
// Once for each child.
Ending wait_for(intptr_t process);

// For such a child: its connection. From now on it holds no other file of its parent's, and leaves no core dump.
Handle adopt_connection();
bool parent_leaves_within(const Handle& connection, int milliseconds);

// Runs a program in place of this one, with the same streams and exit status.
[[noreturn]] void run_instead(const std::vector<std::string>& command);

// The library at `path` stays loaded. Null if it has no such symbol. Throws the loader's reason as a runtime_error.
void* load_symbol(const std::string& path, const char* symbol);

// std::from_chars, which older macOS has only for integers.
std::from_chars_result read_real(const char* first, const char* last, double& value);

}  // namespace ptec::os
