#include "api/compile.h"

#include <chrono>
#include <set>

#include "api/load.h"
#include "api/lower.h"
#include "backends/kernel.h"
#include "backends/verify_program.h"
#include "backends/xnnpack/verify_payload.h"

namespace ptec {
namespace {

std::string full_name(const pte::KernelCall& call) {
  return call.overload.empty() ? call.name : call.name + '.' + call.overload;
}

std::vector<std::string> kernels_of(const pte::Program& program) {
  std::set<std::string> names;
  for (const pte::Method& method : program.methods)
    for (const pte::Instruction& instruction : method.instructions)
      if (const auto* call = std::get_if<pte::KernelCall>(&instruction)) names.insert(full_name(*call));
  return {names.begin(), names.end()};
}

}  // namespace

Report compile(const std::string& model, const std::string& output, const CompileOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  for (const std::string& written : {output, options.report})
    if (same_file(model, written))
      throw Error("{} is both the model and an output", model).help("choose another name for the output");
  Method method = load_method(model, options.load);
  OutputFile file(output);
  std::optional<OutputFile> report_file;
  if (!options.report.empty()) report_file.emplace(options.report);

  Report report{output, options.backend};
  ProgramBuilder builder;
  report.methods.push_back(within(model, [&] { return lower(method, "forward", options, builder); }));
  // A weight's checksum is checked when it is first read, which is mostly as it is written.
  for (pte::Blob& blob : builder.program.blobs) blob.load = [&model, load = blob.load] { return within(model, load); };
  verify(builder.program,
         {[](const pte::KernelCall& call) { return kernel_signature(full_name(call)); }, check_xnnpack_call});
  report.file_bytes = pte::write(builder.program, file).program_bytes;
  report.kernels = kernels_of(builder.program);
  for (const Origin& layer : builder.layers) report.debug_handles.push_back({layer.module, layer.op, layer.source});
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (report_file) report_file->write_at(0, bytes_of(report.json()));
  file.commit();
  if (report_file) report_file->commit();
  return report;
}

}  // namespace ptec
