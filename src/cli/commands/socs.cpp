#include "api/compile.h"
#include "base/text.h"
#include "cli/command.h"

namespace ptec::cli {
namespace {

std::string json_of(const Soc& s) {
  return fmt::format(R"({{"name": "{}", "id": {}, "hexagon": {}, "vtcm_mb": {}, "fp16": {}, "estimates": {}}})", s.name,
                     s.id, s.hexagon, s.vtcm_mb, s.fp16, s.estimates);
}

std::string table() {
  std::string text = "chip       id  Hexagon  VTCM   fp16  cycle estimates\n";
  for (const Soc& s : known_socs())
    text += fmt::format("{:9} {:3}  v{:<6} {:2} MB   {:4}  {}\n", s.name, s.id, s.hexagon, s.vtcm_mb,
                        s.fp16 ? "yes" : "no", s.estimates ? "yes" : "no");
  return text + "For another chip, write --soc id=N,arch=N,vtcm=MB, and add ,fp16=no if it lacks that.\n";
}

Status socs_command(Call& call) {
  call.parse();
  call.console.print(call.console.json ? json_list(known_socs(), json_of) + '\n' : table());
  return done;
}

const Command socs_entry{
    8, "socs", "List the Qualcomm chips that --soc knows", socs_command, {{"", "Print them as a table"}}};

}  // namespace
}  // namespace ptec::cli
