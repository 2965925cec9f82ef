// Checks what the ExecuTorch runtime takes on trust, and would answer with a crash or a wrong result.
#pragma once

#include <functional>
#include <string_view>

#include "formats/pte/pte.h"

namespace ptec::inline backends {

struct ProgramRules {
  // One letter for each argument, the return slot included. Lower case also allows None.
  //   T t  tensor      I i  int       L l  IntList       O  tensor, or TensorList, that is written
  //   S s  scalar      F f  double    D d  double list   M  tensor that is updated in place
  //   Z z  string      B b  bool      A    TensorList    N  scalar that is written
  //   Q    OptionalTensorList                            V  et_view's result, which borrows the first argument's memory
  //   R    the return slot: the last O or M again, or a TensorList of the Os
  // Empty for a custom op, whose outputs are taken to be its trailing tensors that nothing has written.
  std::function<std::string_view(const pte::KernelCall&)> signature;
  // Optional. It runs once the call's indices and tensors are known to be sound.
  std::function<void(const pte::Program&, const pte::Method&, const pte::DelegateCall&)> check_delegate;
};

// Throws a Bug that names the method, and the value or instruction, at fault.
void verify(const pte::Program& program, const ProgramRules& rules);

}  // namespace ptec::inline backends
