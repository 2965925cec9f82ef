// A backend as one compile sees it. The compiler asks what it can do, and never which one it is.
#pragma once

#include "backends/backend.h"
#include "backends/options.h"
#include "passes/pipeline.h"
#include "quant/calibrate.h"
#include "report/report.h"

namespace ptec::inline backends {

struct TargetOptions {
  bool is_chosen = true;  // Rather than one that takes what another leaves.
  Runtime runtime = default_runtime;
  bool runtime_given = false;
  bool quantized = false;
  int64_t group_size = 32;
  NpuOptions npu;
  Cpu cpu = Cpu::arm;
  double weight_budget = 0;  // The share by which quicker forms of layers may make the weights larger.
};

struct Capabilities {
  bool fixed_sizes_only = false;
  // Its floats are fp16 and its integers have 32 bits, so each value's precision is planned.
  bool narrow_numbers = false;
  // A decoder's KV cache is then passed in and out, and is not state.
  bool host_keeps_kv_cache = false;
  // Its attention reads only the keys that a mask shows, so a KV cache need not be cut to its filled part.
  bool skips_hidden_keys = false;
  // So a lookup need not be split into those of the integers and the scales.
  bool looks_up_quantized_rows = false;

  // With fixed sizes, there is no telling how much of a KV cache is filled.
  bool trims_attention() const { return !fixed_sizes_only && !skips_hidden_keys; }
};

// Runs a lowered method, with its partitions on the vendor's own implementation.
class SelfCheck {
 public:
  struct Result {
    std::vector<Tensors> outputs;  // For each sample.
    bool found_fault = false;      // The target now refuses that layer, and the compile is to start again.
    std::string obstacle;          // Why the engine cannot run the rest of the method, if it cannot.
  };
  virtual ~SelfCheck() = default;
  // About how long one call takes. It is the same on every machine.
  virtual double seconds_for(const Graph& top) const = 0;
  virtual Result run(const Graph& top, const std::string& method, const Samples& samples) = 0;
};

// Making one loads no library.
class Target {
 public:
  virtual ~Target() = default;

  // Which nodes it takes, and how a partition of them is written.
  virtual const Backend& backend() const = 0;
  virtual Capabilities capabilities() const { return {}; }
  virtual void add_passes(Pipeline&) const {}

  // For one that needs a library: starts to load it, waits for it and refuses if it is no use, and lets it go.
  virtual void start() {}
  virtual void wait_until_ready() {}
  virtual void stop() {}
  // Once every method has been emitted. False if it has come to refuse some node, and the compile is to start again.
  virtual bool finalize(pte::Program&, Report&) { return true; }
  // After that. Null if it has none.
  virtual SelfCheck* self_check() { return nullptr; }
};

// For a backend that is no more than its builder.
class PlainTarget : public Target {
 public:
  explicit PlainTarget(const Backend& backend) : backend_(backend) {}
  const Backend& backend() const override { return backend_; }

 private:
  const Backend& backend_;
};

}  // namespace ptec::inline backends
