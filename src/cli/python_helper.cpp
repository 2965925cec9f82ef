#include "cli/python_helper.h"

#include "base/environment.h"
#include "base/paths.h"
#include "base/python_servers.h"
#include "base/text.h"

namespace ptec::cli {

PythonHelper::~PythonHelper() {
  if (!python_) return;
  try {
    // It removes its files, and ends without a reply.
    python_->channel().send(bytes_of("quit"));
    python_->channel().receive();
  } catch (const std::exception&) {
    python_->stop();
  }
}

std::string PythonHelper::ask(const std::string& method, const std::string& argument) {
  if (!python_) python_ = start_python(PythonServer::text, find_python());
  Bytes reply;
  try {
    python_->channel().send(bytes_of(method + '\0' + argument));
    reply = python_->channel().receive();
  } catch (const Channel::Closed&) {
    throw Error("text, hub names and exporting need Python 3.10 or later, and {} did not run to the end", find_python())
        .note("it ended with {}", python_->stop())
        .help("pip install 'ptec[llm]', or set PTEC_PYTHON to a Python that has it; tokens need no Python");
  }
  return result_in(reply.text(), find_python());
}

std::string PythonHelper::scratch_folder(const std::string& like) {
  std::string folder = ask("scratch_folder", like);
  console_.scratch_folders.push_back(folder_part(folder));
  return folder;
}

void PythonHelper::say(const std::string& line) {
  if (!console_.quiet) console_.tell(printable(line) + '\n');
}

}  // namespace ptec::cli
