// The Python that the command turns to for text and for the Hugging Face hub.
#pragma once

#include "base/worker.h"
#include "cli/command.h"

namespace ptec::cli {

// It starts when it is first needed, and runs python/ptec/_serve.py, which the command holds.
class PythonHelper {
 public:
  explicit PythonHelper(Console& console) : console_(console) {}
  PythonHelper(const PythonHelper&) = delete;
  PythonHelper& operator=(const PythonHelper&) = delete;
  ~PythonHelper();

  std::string ask(const std::string& method, const std::string& argument);
  // A new folder that lasts as long as this does. Its name in messages is the last part of `like`.
  std::string scratch_folder(const std::string& like);
  // Tells the user what it is doing.
  void say(const std::string& line);

 private:
  Console& console_;
  std::unique_ptr<WorkerProcess> python_;
};

}  // namespace ptec::cli
