#include <gtest/gtest.h>

#include "formats/pte/xnn_wire.h"

namespace ptec::xnn {
namespace {

// Every datatype and every type of node, with no two fields alike.
Graph everything() {
  Graph graph{.inputs = {1, 0}, .outputs = {2}};
  graph.values = {{Datatype::f32, {2, 3}},
                  {Datatype::f16},
                  {.datatype = Datatype::qint8, .scale = 0.5, .zero_point = -3},
                  {.datatype = Datatype::quint8, .scale = 2, .zero_point = 200},
                  {.datatype = Datatype::qint32, .dims = {4}, .constant = Data{"bias", 16}},
                  {.datatype = Datatype::qdint8, .nonbatch_dims = 3},
                  {.datatype = Datatype::qbint4, .scales = Data{"groups", 6}, .group_size = 32}};
  for (const Datatype type : {Datatype::qcint8, Datatype::qcint32, Datatype::qcint4})
    graph.values.push_back({.datatype = type, .scales = Data{"channels", 8}, .channel_dim = 3});
  for (const NodeType& type : node_types)
    for (size_t count = type.least_inputs; count <= type.most_inputs; ++count) {
      Node node{.kind = type.kind, .output = 7, .flags = 8, .debug_handle = 9};
      while (node.inputs.size() < count) node.inputs.push_back(count - 1 - node.inputs.size());
      const Form form = type.form;
      if (count == 2) node.min = 0;
      if (form == Form::conv) node.window = {{1, 2}, {3, 4}, {5, 6}, {7, 8}, {9, 10}, {11, 12}, 13, 14, 15};
      if (form == Form::pool) node.window = {{1, 2}, {3, 4}, {5, 6}, {7, 8}, {9, 10}};
      if (form >= Form::resize) node.first = range(1, form == Form::concatenate ? 2 : 3);
      if (form == Form::slice || form == Form::pad) node.second = {3, 4};
      if (form == Form::elu || form == Form::leaky_relu || form == Form::pad) node.parameter = 0.25;
      graph.nodes.push_back(node);
    }
  return graph;
}

auto fields(const Value& v) {
  const Data constant = v.constant.value_or(Data{}), scales = v.scales.value_or(Data{});
  return std::tuple(v.datatype, v.dims, constant.key, constant.size, v.scale, v.zero_point, scales.key, scales.size,
                    v.channel_dim, v.group_size, v.nonbatch_dims);
}
auto fields(const Node& n) {
  const Window& w = n.window;
  return std::tuple(n.kind, n.inputs, n.output, n.flags, n.min, n.max, n.first, n.second, n.parameter, n.debug_handle,
                    w.size, w.stride, w.dilation, w.before, w.after, w.adjustment, w.groups, w.group_inputs,
                    w.group_outputs);
}

TEST(XnnPayload, EverythingSurvivesARoundTrip) {
  const Graph graph = everything(), again = read(write(graph));
  EXPECT_EQ(again.inputs, graph.inputs);
  EXPECT_EQ(again.outputs, graph.outputs);
  ASSERT_EQ(again.values.size(), graph.values.size());
  ASSERT_EQ(again.nodes.size(), graph.nodes.size());
  for (size_t i = 0; i < graph.values.size(); ++i) EXPECT_TRUE(fields(again.values[i]) == fields(graph.values[i])) << i;
  for (size_t i = 0; i < graph.nodes.size(); ++i) EXPECT_TRUE(fields(again.nodes[i]) == fields(graph.nodes[i])) << i;
}

TEST(XnnPayload, WhatIsMissingIsAllOnesRatherThanZero) {
  const Bytes payload = write({.values = {{}, {}, {}}, .nodes = {{Kind::fully_connected, {0, 1}, 2}}, .inputs = {0}});
  const fx::XNNGraph* graph = fx::GetXNNGraph(payload.data() + payload.read<uint32_t>(10));
  EXPECT_EQ(graph->xnodes()->Get(0)->xnode_union_as_FullyConnected()->bias_id(), 0xffffffff);
  EXPECT_EQ(graph->xnodes()->Get(0)->output_min_max(), nullptr);
  EXPECT_EQ(graph->xvalues()->Get(1)->xvalue_union_as_XNNTensorValue()->external_id(), 0xffffffff);
}

TEST(XnnPayload, AGraphThatTheFormatCannotHoldIsABug) {
  EXPECT_THROW(write({.values = {{.dims = {1ll << 32}}}}), Bug);
  EXPECT_THROW(write({.values = {{}}, .inputs = {0}, .outputs = {0}}), Bug);
  EXPECT_THROW(write({.values = {{}}, .nodes = {{Kind::add, {0}}}}), Bug);
  EXPECT_THROW(write({.values = {{}}, .nodes = {{Kind::abs, {1}}}}), Bug);
  EXPECT_THROW(write({.values = {{Datatype::qcint8}}}), Bug);
}

TEST(XnnPayload, DamageIsRefusedOrHarmless) {
  const Bytes payload = write(everything());
  for (const size_t size : std::vector<size_t>{0, 12, 40, payload.size() - 16})
    EXPECT_THROW(read(payload.slice(0, size)), Error);
  int refused = 0;
  for (size_t i = 0; i < payload.size(); i += 3) {
    std::string damaged(payload.text());
    damaged[i] = damaged[i] ? 0 : -1;
    try {
      read(Bytes::copy_of(bytes_of(damaged)));
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace ptec::xnn
