// Each decomposition against its op's own reference kernel. PyTorch judges those kernels in tests/import.
#include "graph_testing.h"
#include "ir/text.h"

namespace ptec {
namespace {

// The types of the inputs, and the op with its attributes.
struct Case {
  std::string inputs, op, attributes;
};
const std::string plane = "stride=[2,1], dilation=[1,2], before=[1,0], after=[0,2]",
                  volume = "stride=[2,1,2], dilation=[2,1,1], before=[1,0,1], after=[0,1,1]";
const Case cases[] = {
    {"f32[9]", "unary", "fn=gelu"},
    {"f32[9]", "unary", "fn=gelu_tanh"},
    {"f32[9]", "unary", "fn=hardswish"},
    {"f32[9]", "unary", "fn=trunc"},
    {"f32[9]", "unary", "fn=sign"},
    {"f32[9]", "elu", "alpha=-0.5"},
    {"f32[3,9] f32[9]", "binary", "fn=remainder"},
    {"f32[3,9] f32[9]", "binary", "fn=floor_div"},
    {"f32[3,9] f32[9]", "binary", "fn=prelu"},
    {"f32[2,11]", "slice", "axis=1, start=1, length=4, step=3"},
    {"f32[2,3]", "pad", "before=[1,0], after=[2,1], value=7"},
    {"f32[2,3,4]", "reduce", "fn=mean, axes=[0,2]"},
    {"f32[2,3,4]", "softmax", "axis=1, log=true"},
    {"f32[2,3,4] i64[2] f32[2,2,4]", "put", "axis=1, accumulate=true"},
    {"f32[2,3,4] f32[5,4] f32[5]", "linear", ""},
    {"f32[3,8] f32[8] f32[8]", "norm", "centered=true"},
    {"f32[3,8] f32[8]", "norm", "centered=false"},
    {"f32[2,6,9,4] f32[2,2,2,4] f32[2,2,2,5] bool[6,9,2]", "attention", "scale=0.5"},
    {"f32[2,5,4] f32[2,7,4] f32[2,7,4] f32[1,7]", "attention", "causal=true"},
    {"f32[2,4,9] f32[6,2,3] f32[6]", "conv", "stride=[2], dilation=[2], before=[1], after=[2], groups=2"},
    {"f32[1,4,3,5] f32[6,2,3,2]", "conv", plane + ", groups=2, transposed=true, extra=[1,0]"},
    {"f32[2,6,4,5,2] f32[3,2,2,3,2] f32[3]", "conv", volume + ", channels_last=true"},
    {"f32[2,2,6,4,5]", "pool", "size=[2,2,3], " + volume},
    {"f32[1,2,5,6]", "pool", "average=true, size=[3,3], " + plane},
};

TEST(Decompose, GivesWhatTheWholeOpGives) {
  for (const auto& [inputs, op, attributes] : cases) {
    std::string declared, operands;
    for (const std::string_view type : split(inputs, ' ')) {
      declared += fmt::format("%{}: {}, ", operands.size(), type);
      operands += fmt::format("%{}, ", operands.size());
    }
    const std::string text = fmt::format("graph({}): %y = {}({}{}) return %y", declared, op, operands, attributes);
    const Body pieces = parse_graph(text);
    Node& whole = *pieces->nodes()[0];
    pieces->insert_before(whole);
    const Values results = whole.op().decompose(whole.inputs());
    ASSERT_FALSE(results.empty()) << text;
    pieces->replace(whole, results);
    expect_same_results(*parse_graph(text), *pieces);
  }
}

}  // namespace
}  // namespace ptec
