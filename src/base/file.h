#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/os/os.h"

namespace ptec {

// The whole of a regular file, mapped read-only.
Bytes map_file(const std::string& path);
// Makes a folder and its parents, unless they exist.
void make_folder(const std::string& path);
// The paths in a folder that end in `suffix`, shortest names first and then by name. Nothing if it is no folder.
std::optional<std::vector<std::string>> list_folder(const std::string& path, std::string_view suffix);
bool file_exists(const std::string& path);
bool is_folder(const std::string& path);
// Whether the folder that `path` would be in exists, and takes no new files from us.
bool in_read_only_folder(const std::string& path);
// Whether both paths lead to one file, or would if it existed.
bool same_file(const std::string& a, const std::string& b);

// A file that appears under its name only when it is complete. Until commit(), an exception, a signal or a kill
// leaves what was there before.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Sets the final size, filled with zeros. A full disk then shows at once, and writing is quicker.
  void reserve(uint64_t size);
  // Threads may write to different ranges at once.
  void write_at(uint64_t offset, ByteSpan bytes);
  // What has been written so far, mapped.
  Bytes contents() const;
  // Does all of commit() that needs room on the disk, so that files that belong together fail before any is replaced.
  void finish();
  void commit();

 private:
  // Refuses if the system does.
  template <class Step>
  void attempt(const Step& step) const;

  std::string path_;       // As the user gave it.
  std::string target_;     // With links followed.
  std::string temporary_;  // Its name from finish() on, and earlier unless it is transient.
  os::Handle file_;
  bool transient_ = false;
};

// Removes the temporary file of every OutputFile, for a process that is about to end. Safe in a signal handler.
void remove_unfinished_files();

}  // namespace ptec
