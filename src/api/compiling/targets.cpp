#include "api/compiling/targets.h"

#include <algorithm>

#include "backends/portable/portable.h"
#include "backends/qnn/socs.h"
#include "backends/xnnpack/xnnpack.h"
#include "quant/quantizer.h"

namespace ptec {
namespace {

int place_of(const std::string& name, const std::vector<std::string>& names, const char* what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw Error("there is no {} called {}", what, name).help("choose one of {}", join(names));
  return static_cast<int>(found - names.begin());
}

qnn::Target::Options npu_options(const CompileOptions& options) {
  const NpuOptions& npu = options.npu;
  require(npu.optimization >= 1 && npu.optimization <= 3, "the optimization level is 1, 2 or 3");
  const qnn::Soc soc = qnn::find_soc(npu.soc.empty() ? "SM8650" : npu.soc);
  return {qnn::Compiler::Options{npu.libraries, soc, !quantizes(options.quantize), npu.optimization, npu.any_version,
                                 npu.share_weights && soc.arch >= 73},
          place_of(npu.performance_mode, qnn::performance_modes(), "performance mode"), npu.keep_cpu};
}

}  // namespace

std::vector<std::string> backend_names() { return {"xnnpack", "qnn", "portable"}; }

std::vector<std::string> runtime_names() {
  std::vector<std::string> names;
  for (int minor = 0; minor <= static_cast<int>(newest_runtime); ++minor)
    names.push_back(to_string(static_cast<Runtime>(minor)));
  return names;
}

std::vector<std::string> performance_modes() { return qnn::performance_modes(); }

std::vector<Soc> known_socs() {
  std::vector<Soc> all;
  for (const qnn::Soc& soc : qnn::known_socs())
    all.push_back({soc.name, soc.id, soc.arch, soc.vtcm_mb, soc.fp16, soc.estimates});
  return all;
}

std::string backend_for(const std::string& scheme) {
  return std::ranges::count(scheme_names(true), scheme) > 0 ? "qnn" : "xnnpack";
}

Targets::Targets(const CompileOptions& options) {
  // Every layer would fall back to 8 bits.
  if (options.backend == "xnnpack" && options.quantize.group_size % 32 != 0)
    throw Error("XNNPACK has no groups of {} weights", options.quantize.group_size)
        .help("make --group-size a multiple of 32");
  place_of(options.backend, backend_names(), "backend");
  runtime_ = options.runtime.empty()
                 ? default_runtime
                 : static_cast<Runtime>(place_of(options.runtime, runtime_names(), "supported release of ExecuTorch"));
  if (const std::string& scheme = options.quantize.scheme;
      !scheme.empty() && scheme != "float" && options.backend != "portable" && backend_for(scheme) != options.backend)
    throw Error("the {} backend has no scheme called {}", options.backend, scheme)
        .help("choose one of {}, or another backend", join(scheme_names(options.backend == "qnn")));
  if (options.backend == "qnn") {
    if (!options.runtime.empty() && runtime_ < qnn::oldest_runtime)
      throw Error("programs for the NPU are not tested on ExecuTorch {}", runtime_)
          .help("use {} or later, or another backend", qnn::oldest_runtime);
    npu_ = std::make_unique<qnn::Target>(npu_options(options));
    chain_.push_back(&npu_->backend());
  }
  if (options.backend != "portable") chain_.push_back(&xnnpack::backend(runtime_));
  chain_.push_back(&portable::backend());
}

}  // namespace ptec
