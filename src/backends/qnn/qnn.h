// Qualcomm's NPU as a backend. Unlike the others it has state, and serves one compile.
#pragma once

#include <map>

#include "backends/backend.h"
#include "backends/qnn/self_check.h"

namespace ptec::qnn {

constexpr Runtime oldest_runtime = Runtime::v1_5;

class Plan;

class Target {
 public:
  struct Options {
    Compiler::Options compiler;  // Its libraries are looked for when they are first needed.
    int performance_mode = 0;
    std::vector<std::string> keep_cpu;  // Patterns of module paths or op names.
  };
  explicit Target(Options options);
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target();

  const Backend& backend() const { return backend_; }
  const Soc& soc() const { return options_.compiler.soc; }
  double library_seconds() const { return library_seconds_; }
  // Starts it, the first time.
  Compiler& compiler();
  // Compiles the partitions that have been emitted into the program, and gives its delegates their payloads. The
  // result has the estimates of each method. If there is none, then Qualcomm's compiler has failed on some layer,
  // which is refused from now on, and the caller is to start again.
  std::optional<std::map<std::string, Estimate>> finish(pte::Program& program);
  // After finish(), runs one of the program's methods on the emulator. If that finds a fault, the layer is refused from
  // now on, and again the caller is to start over.
  CheckResult check(const ptec::Graph& top, const std::string& method, const Samples& samples);
  // The layers that were found at fault, and how.
  const std::vector<std::pair<Origin, std::string>>& faults() const { return faults_; }

 private:
  Plan draft_plan(const ptec::Node& node);
  void validate(const ptec::Node& node);
  void avoid(const Fault& fault, std::string_view what);

  Options options_;
  EncodingRules rules_;
  Backend draft_, backend_;
  std::unique_ptr<Compiler> compiler_;
  double library_seconds_ = 0;
  std::vector<const ptec::Graph*> bodies_;     // In the order of the program's delegates.
  std::vector<bool> kept_;                     // Whether each pattern has matched.
  std::map<std::string, std::string> failed_;  // Why, by the op and its types.
  std::vector<std::pair<Origin, std::string>> faults_;
  Payloads payloads_;
};

// Throws a Bug unless the delegate is one that the runtime can load.
void check_delegate(const pte::Delegate& delegate);

}  // namespace ptec::qnn
