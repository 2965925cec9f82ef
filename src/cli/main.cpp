#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/faults.h"
#include "base/input_files.h"
#include "base/json.h"
#include "base/os/os.h"
#include "base/text.h"
#include "base/worker_role.h"
#include "cli/help.h"

namespace ptec::cli {
namespace {

bool wants_json = false;  // For the handlers of faults, which get no arguments.

// Allocates nothing.
void tell_no_memory() {
  std::fputs("error: there is not enough memory\n  help: free some, or raise the limit on it\n", stderr);
  if (wants_json)
    std::puts(R"({"error": {"status": 1, "message": "there is not enough memory", "notes": [], )"
              R"("help": "free some, or raise the limit on it"}})");
  std::fflush(stdout);
}

// Ahead of the constructors that register ops and commands, as they allocate too.
[[gnu::constructor(101)]] void before_main() { refuse_when_out_of_memory(tell_no_memory); }

Status fail(Console& console, Status status, const Error& error) {
  console.tell("error: " + error.describe() + '\n');
  // If this cannot be written either, there is nobody left to tell.
  const JsonValue facts{{"status", status}, {"message", error.message}, {"notes", error.notes}, {"help", error.remedy}};
  if (console.json) std::puts(console.without_scratch(json_text({{"error", facts}})).c_str());
  return status;
}

void tell_fault(const Error& error) {
  Console console;
  console.json = wants_json;
  fail(console, refused, error);
  std::fflush(stdout);
}

// An input that changes explains whatever goes wrong after it.
Status run_on_steady_files(const Command& command, Call& call) {
  try {
    return command.run(call);
  } catch (const std::exception&) {
    require_mapped_files_unchanged();
    throw;
  }
}

Status run(const Command& command, Call& call) {
  try {
    return run_on_steady_files(command, call);
  } catch (const HelpWanted&) {
    call.console.print_help(help_for(command, call.flags));
    return done;
  } catch (const UsageError& error) {
    const std::string remedy = error.remedy.empty() ? fmt::format("see ptec {} --help", command.name) : error.remedy;
    return fail(call.console, wrong_usage, Error("{}", error.message).help("{}", remedy));
  } catch (const Error& error) {
    return fail(call.console, refused, error);
  } catch (const std::bad_alloc&) {
    tell_no_memory();
    return refused;
  } catch (const std::exception& error) {
    return fail(call.console, bug,
                Error("this is a bug in ptec: {}", error.what()).help("please report it, with the model if you can"));
  }
}

Error no_such_command(const std::string& word) {
  if (word.ends_with(".pt2") || word.ends_with(".pte"))
    return Error("a command is missing")
        .help("did you mean ptec {} {}?", word.ends_with("2") ? "compile" : "inspect", word);
  std::vector<std::string> names{"--help", "--version"};
  for (const Command* command : Command::all()) names.push_back(command->name);
  const std::string guess = suggestion(word, names);
  return Error("there is no {} {}", word.starts_with('-') ? "flag" : "command", word)
      .help("{}", guess.empty() ? "see ptec --help" : guess);
}

Status main(std::vector<std::string> words) {
  // The flags that every command has may come before it.
  const auto first = std::find_if(words.begin(), words.end(), [](const std::string& word) {
    return word != "--json" && word != "--quiet" && word != "-q";
  });
  Console console;
  console.json = wants_json = std::find(words.begin(), words.end(), "--json") != words.end();
  if (first == words.end()) {
    console.tell(overview());
    return wrong_usage;
  }
  const std::string name = std::move(*first);
  words.erase(first);
  if (name == "--version" || name == "-V") {
    std::puts(console.json ? json_text({{"version", PTEC_VERSION}}).c_str() : "ptec " PTEC_VERSION);
    return done;
  }
  if (name == "help" || name == "--help" || name == "-h") {
    if (!words.empty() && !words[0].starts_with('-')) return main({words[0], "--help"});
    console.print_help(overview());
    return done;
  }
  for (const Command* command : Command::all())
    if (command->name == name) {
      Call call(std::move(words));
      return run(*command, call);
    }
  return fail(console, wrong_usage, no_such_command(name));
}

}  // namespace
}  // namespace ptec::cli

int main(int argc, char** argv) {
  ptec::os::prepare_process();
  std::vector<std::string> arguments = ptec::os::arguments(argc, argv);
  ptec::take_worker_role(arguments);
  ptec::refuse_on_faults(ptec::cli::tell_fault);
  return ptec::cli::main(std::move(arguments));
}
