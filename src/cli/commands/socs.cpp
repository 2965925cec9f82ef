#include "api/compile.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"

namespace ptec::cli {
namespace {

JsonValue soc_json(const Soc& soc) {
  return {{"name", soc.name},       {"id", soc.id},     {"hexagon", soc.hexagon},
          {"vtcm_mb", soc.vtcm_mb}, {"fp16", soc.fp16}, {"estimates", soc.estimates}};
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
  call.console.print(call.console.json ? json_text(json_array(known_socs(), soc_json)) + '\n' : table());
  return done;
}

const Command socs_entry{
    8, "socs", "List the Qualcomm chips that --soc knows", socs_command, {{"", "Print them as a table"}}};

}  // namespace
}  // namespace ptec::cli
