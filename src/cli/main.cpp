#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"

namespace ptec::cli {
namespace {

enum Status : uint8_t { done, refused, wrong_usage, bug };

constexpr const char* npu_group = "Qualcomm's NPU";

Status fail(Status status, const std::string& message) {
  std::fflush(stdout);
  fmt::print(stderr, "error: {}\n", message);
  return status;
}

CLI::App& add_command(CLI::App& app, const char* name, const char* about, void (*action)(const Arguments&),
                      Arguments& a) {
  CLI::App& command = *app.add_subcommand(name, about)->callback([action, &a] { action(a); });
  if (action == compile)
    command.add_option("models", a.models, "Files from torch.export.save; the method is forward unless named")
        ->required()
        ->type_name("[METHOD=]MODEL.pt2");
  else
    command.add_option("model", a.model, "A file from torch.export.save")->required()->type_name("MODEL.pt2");
  command.add_option("--dtype", a.options.load.dtype, "Convert the model's floats, inputs and outputs too")
      ->check(CLI::IsMember({"f16", "f32"}));
  command
      .add_option("--custom-op", a.options.load.custom_ops,
                  "Pass an op through to your app's kernel; its out variant's schema adds defaults")
      ->type_name("SPACE::NAME|SCHEMA")
      ->allow_extra_args(false);
  command.add_option("--bound", a.bounds, "An upper bound for a dynamic axis; N alone bounds all that have none")
      ->type_name("[INPUT:AXIS=]N")
      ->allow_extra_args(false);
  command
      .add_option("--shape", a.shapes,
                  action == compile ? "Fix a dynamic input to one size; repeat it for a method at each"
                                    : "Fix a dynamic input to one size")
      ->type_name("[INPUT=]1,3,224,224")
      ->allow_extra_args(false);
  return command;
}

void add_quantization(CLI::App& command, Arguments& a) {
  QuantizeOptions& q = a.options.quantize;
  const QuantizeChoices choices = quantize_choices();
  CLI::Option* scheme = command.add_option("--quantize", q.scheme, "Quantize a float model")
                            ->check(CLI::IsMember(choices.schemes))
                            ->group("Quantization");
  const auto add = [&](const char* name, auto& target, const char* about, const char* type) {
    return command.add_option(name, target, about)
        ->type_name(type)
        ->allow_extra_args(false)
        ->needs(scheme)
        ->group("Quantization");
  };
  add("--calibrate", a.samples, "Sample inputs: .npz files, or folders of them", "[METHOD=]SAMPLES")
      ->allow_extra_args();
  add("--group-size", q.group_size, "How many 4-bit weights share a scale; the default is 32", "N")
      ->check(CLI::PositiveNumber);
  add("--keep-float", a.kept_float, "Leave these modules in float; * is any text", "PATTERN");
  add("--layer", a.layer_schemes, "Give these modules another scheme", "PATTERN=SCHEME");
  command
      .add_option_function<double>(
          "--min-snr", [&q](double snr) { q.min_snr = snr; },
          "Raise layers in precision until every output has this signal-to-noise ratio")
      ->type_name("DB")
      ->needs(scheme)
      ->group("Quantization");
  add("--ranges", q.ranges, "How activations' ranges are chosen; the default is least-error", "")
      ->check(CLI::IsMember(choices.ranges));
  add("--without", q.without, "Leave a technique out", "")->check(CLI::IsMember(choices.techniques));
  if (command.get_name() == "compile")
    add("--save-statistics", q.save_statistics, "Keep what calibration learned", "FILE");
  add("--statistics", q.statistics, "Use that in place of calibrating; samples then only measure the cost", "FILE");
}

void add_npu(CLI::App& command, Arguments& a) {
  NpuOptions& npu = a.options.npu;
  const auto add = [&](const char* name, auto& target, const char* about, const char* type) {
    return command.add_option(name, target, about)->type_name(type)->allow_extra_args(false)->group(npu_group);
  };
  add("--soc", npu.soc, "The chip, from ptec socs; the default is SM8650", "NAME");
  add("--keep-cpu", npu.keep_cpu, "Keep these modules or ops off the NPU; * is any text", "PATTERN");
  add("--performance", npu.performance_mode, "How the runtime clocks the NPU", "")
      ->check(CLI::IsMember(performance_modes()));
  add("--optimization", npu.optimization, "How hard Qualcomm's compiler tries; the default is 3", "")
      ->check(CLI::Range(1, 3));
  add("--qnn-libs", npu.libraries, "Qualcomm's libraries; the default is QNN_SDK_ROOT, then an installed wheel", "DIR");
  command
      .add_flag("!--no-weight-sharing", npu.share_weights, "Give each method its own copy, which the emulator needs")
      ->group(npu_group);
  command.add_flag("--qnn-any-version", npu.any_version, "Accept a release of them that ptec was not tested with")
      ->group(npu_group);
  command.parse_complete_callback([&command, &a] {
    for (const CLI::Option* option : command.get_options())
      if (option->get_group() == npu_group && option->count() > 0 && a.options.backend != "qnn")
        throw UsageError{option->get_name() + " needs --backend qnn"};
  });
}

void add_compile(CLI::App& app, Arguments& a) {
  CLI::App& command = add_command(app, "compile", "Write an ExecuTorch program", compile, a);
  command.add_option("-o,--output", a.output, "The default is the model's name with .pte")->type_name("OUT.pte");
  command.add_option("--backend", a.options.backend, "The default is xnnpack")->check(CLI::IsMember(backend_names()));
  command.add_flag("--require-full", a.options.require_full, "Refuse the model unless all of it goes to the backend");
  command.add_option("--runtime", a.options.runtime, "The oldest ExecuTorch that must run it")
      ->check(CLI::IsMember(runtime_names()));
  command.add_option("--weights", a.options.weights, "Keep the weights in a file of their own")->type_name("FILE.ptd");
  command.add_option("--constant", a.constants, "Add a method that returns these numbers, flags or text")
      ->type_name("METHOD=VALUE,...")
      ->allow_extra_args(false);
  command.add_option("--report", a.options.report, "Write what was done, in full")->type_name("FILE.json");
  command.add_option("--io", a.io, "Pass inputs and outputs in the form that the first and last layers use")
      ->check(CLI::IsMember({"uint8", "channels-last"}))
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_flag("--bicubic-as-bilinear", a.options.bicubic_as_bilinear, "Resize more quickly, with other results");
  add_quantization(command, a);
  add_npu(command, a);
  DebugOptions& debug = a.options.debug;
  const std::string group = "Debugging";
  command.add_option("--dump-after", debug.dump, "Print the graph after a pass, or after all")
      ->type_name("PASS")
      ->allow_extra_args(false)
      ->group(group);
  command.add_option("--skip-pass", debug.skip, "Leave an optimization out")
      ->type_name("PASS")
      ->allow_extra_args(false)
      ->group(group);
  command.add_flag("--time-passes", debug.time, "Print how long each pass takes")->group(group);
  command.add_flag("--verify-passes", debug.verify_each, "Check the graph after every pass")->group(group);
}

void add_threads(CLI::App& command, Arguments& a) {
  command.add_option("--threads", a.threads, "The most to use; the default, 0, is one for each CPU")
      ->check(CLI::Range(0, 4096))
      ->type_name("N");
}

void add_run(CLI::App& app, Arguments& a) {
  CLI::App& command = add_command(app, "run", "Run a model on ptec's own engine", run, a);
  command.add_option("inputs", a.inputs, "One file for each call; the default is the export's example")
      ->type_name("INPUTS.npz");
  command.add_option("-o,--output", a.output, "Write the outputs of call K to DIR/K.npz")->type_name("DIR");
  add_quantization(command, a);
  add_threads(command, a);
}

void add_bench(CLI::App& app, Arguments& a) {
  CLI::App& command = add_command(app, "bench", "Time a model on ptec's own engine", bench, a);
  command.add_option("inputs", a.inputs, "The default is the export's example")
      ->expected(0, 1)
      ->type_name("INPUTS.npz");
  add_threads(command, a);
  command.add_option("--seconds", a.seconds, "How long to keep calling it; the default is 1")
      ->check(CLI::NonNegativeNumber)
      ->type_name("S");
  command.add_flag("--profile", a.profile, "List the time by op and by module");
  command.add_option("--trace", a.output, "Write the profile for Perfetto")->type_name("FILE.json");
  command.add_flag("--json", a.json, "Print JSON");
}

void add_inspect(CLI::App& app, Arguments& a) {
  CLI::App& command = add_command(app, "inspect", "Show a model's inputs, outputs, state and ops", inspect, a);
  command.add_flag("--graph", a.graph, "Print the whole graph too");
  command.add_flag("--json", a.json, "Print JSON");
}

void add_lists(CLI::App& app, Arguments& a) {
  app.add_subcommand("ops", "List the ops that import, and what each backend runs")
      ->callback([&a] { ops(a); })
      ->add_flag("--json", a.json, "Print JSON");
  app.add_subcommand("socs", "List the Qualcomm chips that --soc knows")
      ->callback([&a] { socs(a); })
      ->add_flag("--json", a.json, "Print JSON");
}

Status main(int argc, char** argv) {
  CLI::App app("Compiles PyTorch exports to ExecuTorch programs.", "ptec");
  Arguments arguments;
  try {
    app.require_subcommand(1);
    app.set_version_flag("--version", "ptec " PTEC_VERSION);
    for (const auto add : {add_compile, add_run, add_bench, add_inspect, add_lists}) add(app, arguments);
    app.parse(argc, argv);
    return done;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return static_cast<Status>(app.exit(error));
    return fail(wrong_usage, printable(error.what()) + "\n  help: see ptec --help");
  } catch (const UsageError& error) {
    return fail(wrong_usage, printable(error.message));
  } catch (const Error& error) {
    return fail(refused, error.describe());
  } catch (const std::bad_alloc&) {
    return fail(refused, "there is not enough memory for this model");
  } catch (const std::exception& error) {
    return fail(bug, fmt::format("this is a bug in ptec: {}\n  help: please report it, with the model if you can",
                                 printable(error.what())));
  }
}

}  // namespace
}  // namespace ptec::cli

int main(int argc, char** argv) {
  ptec::prepare_process();
  return ptec::cli::main(argc, argv);
}
