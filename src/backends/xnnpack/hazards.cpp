#include "backends/xnnpack/hazards.h"

#include <set>

#include "backends/xnnpack/packing.h"

namespace ptec::xnnpack {
namespace {

using xnn::Datatype, xnn::Kind;

bool is_named_half(const xnn::Value& value) {
  return value.datatype == Datatype::f16 && value.constant && !value.constant->key.empty();
}

class HazardFinder {
 public:
  void search(const xnn::Graph& graph) {
    std::map<int, bool> read_by_pixel;  // For each dynamically quantized value.
    for (const xnn::Node& node : graph.nodes) {
      for (size_t position = 0; position < node.inputs.size(); ++position)
        if (graph.values[node.inputs[position]].constant && !is_packed(node, position))
          found.insert("it reads constants that runtimes before 1.6 free after loading");
      const Datatype input = graph.values[node.inputs[0]].datatype;
      if (input == Datatype::f16 && is_packed(node, 1))
        found.insert("it sums in f16 on most Arm cores, which is inaccurate");
      if (has_filter(node.kind) && is_named_half(graph.values[node.inputs[1]]))
        found.insert("its f16 weights crash the weight cache on Arm cores that have no f16 arithmetic");
      const bool by_pixel = node.kind != Kind::conv || node.window.is_pointwise();
      if (input == Datatype::qdint8 && read_by_pixel.try_emplace(node.inputs[0], by_pixel).first->second != by_pixel)
        found.insert("a 1x1 convolution shares its quantized input with another convolution, which comes out wrong");
      if (is_packed(node, 1) && shares_cache_name(graph, node))
        found.insert("two of its layers get the same weights from the weight cache, and one comes out wrong");
    }
  }

  std::set<std::string> found;

 private:
  bool shares_cache_name(const xnn::Graph& graph, const xnn::Node& node) {
    const std::optional<xnn::Data>& filter = graph.values[node.inputs[1]].constant;
    if (!filter || filter->key.empty()) return false;
    const uint64_t packing = packing_hash(graph, node);
    return packings_.try_emplace(cache_name(graph, node), packing).first->second != packing;
  }

  std::map<std::string, uint64_t> packings_;
};

}  // namespace

std::vector<std::string> hazards(const pte::Program& program) {
  HazardFinder finder;
  for (const pte::Method& method : program.methods)
    for (const pte::Delegate& delegate : method.delegates) try {
        if (delegate.backend == "XnnpackBackend") finder.search(xnn::read(delegate.payload));
      } catch (const Error&) {
        continue;  // Whatever runs it will say why.
      }
  return {finder.found.begin(), finder.found.end()};
}

}  // namespace ptec::xnnpack
