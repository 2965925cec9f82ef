// Qualcomm's NPU as a backend. Unlike the others it has state, and serves one compile.
#pragma once

#include <map>

#include "backends/qnn/self_check.h"
#include "backends/target.h"

namespace ptec::qnn {

constexpr Runtime oldest_runtime = Runtime::v1_5;

class Plan;

class Target : public ptec::Target, SelfCheck {
 public:
  explicit Target(const TargetOptions& options);
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;

  const Backend& backend() const override { return backend_; }
  Capabilities capabilities() const override {
    return {.fixed_sizes_only = true, .narrow_numbers = true, .host_keeps_kv_cache = true};
  }
  void add_passes(Pipeline& pipeline) const override;
  void start() override { compiler(); }
  void wait_until_ready() override { compiler().version(); }
  void stop() override { compiler().dismiss(); }
  // Compiles the partitions that have been emitted, and gives the program's delegates their payloads.
  bool finalize(pte::Program& program, Report& report) override;
  SelfCheck* self_check() override { return this; }

 private:
  struct Options {
    Compiler::Options compiler;  // Its libraries are looked for when they are first needed.
    int performance_mode = 0;
    std::vector<std::string> keep_cpu;  // Patterns of module paths or op names.
    bool soc_assumed = false;
    uint64_t context_limit = 0;
  };
  static Options settle(const TargetOptions& given);

  double seconds_for(const ptec::Graph& top) const override { return emulator_seconds(top); }
  Result run(const ptec::Graph& top, const std::string& method, const Samples& samples) override;
  const Soc& soc() const { return options_.compiler.soc; }
  // Starts it, the first time.
  Compiler& compiler();
  // The estimates of each method. Nothing if Qualcomm's compiler has failed on some layer.
  std::optional<std::map<std::string, Estimate>> compile_partitions(pte::Program& program);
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
  std::vector<MethodReport::Fallback> faults_;
  Payloads payloads_;
};

}  // namespace ptec::qnn
