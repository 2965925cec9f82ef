#include "api/verify.h"

#include "cli/flags.h"
#include "cli/text.h"

namespace ptec::cli {
namespace {

Status verify_command(Call& call) {
  std::string model, program;
  VerifyOptions options;
  Text text(call);
  call.add("model", "MODEL.pt2", "A file from torch.export.save, or a checkpoint's folder or hub name", model)
      .required();
  call.add("program", "PROGRAM.pte", "The program that was made from it, by any compiler", program).required();
  call.add("inputs", "INPUTS",
           "Arrays, pictures, sound or text, or folders of them; the default is the export's example, and more like it",
           options.samples);
  call.add("--min-snr", "DB", "What each float output must reach; the default follows the program's precision",
           real(options.min_snr));
  text.add_tokenizer_flag();
  add_options(call, runtime_options(options.load));
  add_threads(call, options.threads);
  add_options(call, load_options(options.load));
  add_options(call, sample_options(options.load.samples));
  call.parse();

  model = text.prepare(model, options.load);
  for (std::string& path : options.samples) path = text.samples(path);
  report_on_samples(call, options.load.samples);
  const Verification result = verify(model, program, options);
  call.console.show(result);
  if (!result.passed && call.console.quiet) call.console.tell(result.summary());
  return result.passed ? done : refused;
}

const Command verify_entry{
    2,
    "verify",
    "Check that a program gives what its export gives",
    verify_command,
    {{"model.pt2 model.pte", "Exit with status 1 if they differ, and name the first layer that does"},
     {"model.pt2 model.pte --on executorch", "Run the program on the installed stock runtime"},
     {"model.pt2 model.pte first.npz --min-snr 60", "Use your own inputs and limit"}}};

}  // namespace
}  // namespace ptec::cli
