// A whole backend, which takes only additions. Nothing in src/ knows of it.
#include <gmock/gmock.h>

#include "api/compile.h"
#include "api/inspect.h"
#include "api/verify.h"
#include "backends/registry.h"
#include "base/json.h"
#include "counting_checkpoint.h"
#include "ops/elementwise.h"

namespace ptec::toy {
namespace {

// The payload is JSON. Values are numbered from 0: the inputs, and then the result of each sum.
struct Payload {
  size_t inputs = 0;
  std::vector<std::pair<size_t, size_t>> sums;
  std::vector<size_t> outputs;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Payload, inputs, sums, outputs)

Payload payload_of(const pte::Delegate& delegate) { return nlohmann::json::parse(delegate.payload.text()); }

// What a faulty backend would write: each sum adds its second operand to itself.
bool writes_wrong_sums = false;

void check(const Node& node) {
  const auto* op = node.as<Binary>();
  require(op && op->fn == Binary::add, "the toy only adds");
  require(node.output().dtype() == DType::f32, "the toy only has f32");
  require(std::ranges::none_of(node.inputs(), &Value::constant), "the toy has no constants");
}

EmittedPartition emit(const Graph& body, ProgramBuilder&) {
  std::map<int, size_t> numbers;
  for (const Value input : body.inputs()) numbers.emplace(input.id(), numbers.size());
  Payload payload{.inputs = numbers.size()};
  for (const Node* node : body.nodes()) {
    payload.sums.emplace_back(numbers.at(node->input(writes_wrong_sums ? 1 : 0).id()), numbers.at(node->input(1).id()));
    numbers.emplace(node->output().id(), numbers.size());
  }
  for (const Value output : body.outputs()) payload.outputs.push_back(numbers.at(output.id()));
  return {.delegate = {.backend = "ToyBackend", .payload = Bytes::copy_of(bytes_of(nlohmann::json(payload).dump()))}};
}

class Codec : public DelegateCodec {
 public:
  void verify(const pte::Program&, const pte::Method& method, const pte::DelegateCall& call) const override {
    const Payload payload = payload_of(method.delegates[call.delegate]);
    if (payload.inputs + payload.outputs.size() != call.inputs.size() + call.outputs.size())
      throw Bug("the toy's call and payload disagree");
  }

  Values read_back(const pte::Program&, const pte::Method&, const pte::Delegate& delegate,
                   const DelegateArguments& arguments, const EmulatorOptions&) const override {
    const Payload payload = payload_of(delegate);
    Values values, outputs;
    for (size_t k = 0; k < payload.inputs; ++k) values.push_back(arguments.read(k));
    for (const auto& [a, b] : payload.sums) values.push_back(values.at(a) + values.at(b));
    for (const size_t number : payload.outputs) outputs.push_back(values.at(number));
    return outputs;
  }

  std::string describe(const pte::Delegate&) const override { return "a toy that adds"; }
};

const Backend backend{.name = "toy", .check = check, .emit = emit};
const Codec codec;
const RegisteredBackend registration{{
    .name = "toy",
    .fallback = "portable",
    .make_target = [](const TargetOptions&) { return std::make_unique<PlainTarget>(backend); },
    .delegate_id = "ToyBackend",
    .codec = &codec,
}};

using ToyBackend = Counting;

TEST_F(ToyBackend, CompilesInspectsAndVerifies) {
  const std::string program = folder + "/toy.pte";
  const Report report = compile(folder, program, {.backend = "toy"});
  EXPECT_THAT(report.backends, testing::ElementsAre("toy", "portable"));
  EXPECT_EQ(report.methods[0].delegated_ops, 4);  // Two residual connections, and RoPE for queries and keys.
  EXPECT_THAT(report.methods[0].fallbacks, testing::Contains(testing::Field(&MethodReport::Fallback::reason,
                                                                            testing::HasSubstr("the toy only adds"))));

  const Description description = inspect(program);
  EXPECT_THAT(description.backends, testing::ElementsAre("ToyBackend"));
  EXPECT_THAT(description.summary(), testing::HasSubstr("a toy that adds"));

  EXPECT_TRUE(verify(folder, program).passed);
}

TEST_F(ToyBackend, AWrongPayloadFailsToVerify) {
  const std::string program = folder + "/wrong.pte";
  writes_wrong_sums = true;
  compile(folder, program, {.backend = "toy"});
  writes_wrong_sums = false;
  EXPECT_FALSE(verify(folder, program).passed);
}

}  // namespace
}  // namespace ptec::toy
