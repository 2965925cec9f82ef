#include "api/ops.h"

#include "cli/command.h"

namespace ptec::cli {
namespace {

Status ops_command(Call& call) {
  call.parse();
  call.console.print(call.console.json ? op_table().json() : op_table().markdown());
  return done;
}

const Command ops_entry{
    8, "ops", "List the ops that import, and what each backend runs", ops_command, {{"", "Print them as Markdown"}}};

}  // namespace
}  // namespace ptec::cli
