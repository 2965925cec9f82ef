#include "ops/state.h"

#include "ir/define_op.h"

namespace ptec {

const OpInfo ReadState::info = define_op<ReadState>("read_state", opaque);
void ReadState::fields(Fields& f) {
  f("name", name);
  f("initial", initial);
}
Type ReadState::infer(const Types& in) const { return initial.infer(in); }
Tensor ReadState::run(const Frame& f) const {
  const auto written = f.session.state.find(name);
  return written == f.session.state.end() ? initial.load() : written->second;
}

const OpInfo WriteState::info = define_op<WriteState>("write_state", opaque | ordered);
Types WriteState::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  return {};
}
Tensors WriteState::run(const Frame& f) const {
  f.session.state[name] = f.in[0].clone();  // It may be the caller's memory.
  return {};
}

}  // namespace ptec
