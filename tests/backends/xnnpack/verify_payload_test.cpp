#include "backends/xnnpack/verify_payload.h"

#include <gmock/gmock.h>

#include "formats/pte/xnn.h"

namespace ptec {
namespace {

using testing::HasSubstr;

// A fully-connected node with an int8 filter, whose input is stored transposed.
struct XnnpackCall : testing::Test {
  std::string fault() const {
    const pte::Program program{.blobs = {{12}, {16}}, .named = named};
    const pte::Method method{.values = {input, pte::Tensor{.sizes = {2, 4}, .dim_order = {0, 1}}},
                             .delegates = {{"XnnpackBackend", xnn::write(graph)}}};
    try {
      check_xnnpack_call(program, method, {0, {0}, {1}});
    } catch (const Bug& bug) {
      return bug.what();
    }
    return "";
  }

  xnn::Graph graph{.values = {{.dims = {2, 3}},
                              {.datatype = xnn::Datatype::qcint8,
                               .dims = {4, 3},
                               .constant = {{"0.0", 12}},
                               .scales = {{"0.1", 16}}},
                              {.dims = {2, 4}},
                              {}},
                   .nodes = {{xnn::Kind::fully_connected, {0, 1}, 2}},
                   .inputs = {0},
                   .outputs = {2}};
  pte::Tensor input{.sizes = {3, 2}, .dim_order = {1, 0}};
  std::map<std::string, int> named{{"0.0", 0}, {"0.1", 1}};
};

TEST_F(XnnpackCall, ArgumentsMatchTheirTensors) {
  EXPECT_EQ(fault(), "");
  input.dim_order = {0, 1};
  EXPECT_THAT(fault(), HasSubstr("input 0 is [2, 3], but its tensor is [3, 2]"));
  input.dynamic = true;
  EXPECT_EQ(fault(), "");
  graph.values[0].dims = {6};
  EXPECT_THAT(fault(), HasSubstr("input 0 is [6]"));
  input.dtype = DType::i32;
  EXPECT_THAT(fault(), HasSubstr("does not suit"));
  graph.inputs = {0, 3};
  EXPECT_THAT(fault(), HasSubstr("2 inputs"));
}

TEST_F(XnnpackCall, ValuesMatchTheirBlobs) {
  graph.values[3].dims = Ints(7, 1);
  EXPECT_THAT(fault(), HasSubstr("value 3: its rank is 7"));
  graph.values[1].channel_dim = 1;
  EXPECT_THAT(fault(), HasSubstr("needs 12 bytes of \"0.1\""));
  graph.values[1].datatype = xnn::Datatype::qcint4;
  EXPECT_THAT(fault(), HasSubstr("needs 8 bytes of \"0.0\""));
  named.erase("0.0");
  EXPECT_THAT(fault(), HasSubstr("not among"));
}

TEST_F(XnnpackCall, ValuesAreWrittenOnceAndConstantsAreOnlyPacked) {
  graph.nodes.push_back({xnn::Kind::fully_connected, {0, 1}, 3});
  EXPECT_EQ(fault(), "");
  graph.nodes[1] = {xnn::Kind::add, {0, 1}, 3};
  EXPECT_THAT(fault(), HasSubstr("after it is freed"));
  graph.nodes[1] = {xnn::Kind::abs, {3}, 3};
  EXPECT_THAT(fault(), HasSubstr("before it is written"));
  graph.nodes[1] = {xnn::Kind::abs, {0}, 2};
  EXPECT_THAT(fault(), HasSubstr("already"));
  graph.nodes.clear();
  EXPECT_THAT(fault(), HasSubstr("no node writes"));
}

}  // namespace
}  // namespace ptec
