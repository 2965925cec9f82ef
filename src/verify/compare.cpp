#include "verify/compare.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/guards.h"
#include "ops/state.h"
#include "report/layers.h"
#include "runtime/ports.h"
#include "runtime/rgb_bytes.h"
#include "runtime/runner.h"
#include "runtime/sample_calls.h"
#include "runtime/stand_ins.h"
#include "verify/judge.h"

namespace ptec::inline verification {
namespace {

constexpr int calls_with_state = 3;
// Larger sizes than this many times the example's cost much time, and show nothing new.
constexpr int64_t most_growth = 16;

bool has_state(const Method& method) {
  return any_node(*method.graph, [](const Node& node) { return node.as<ReadState>() != nullptr; });
}

class Comparison {
 public:
  Comparison(const Method& reference, const StoredProgram& program, const VerifyOptions& options)
      : reference_(reference),
        program_(program),
        options_(options),
        runner_(program, options.threads),
        executor_(*reference.graph, options.threads),
        judge_(reference, program.method(), *runner_.method().graph, options) {
    result_.method = program.method().name;
    result_.min_snr = judge_.threshold;
    result_.passed = true;
    result_.ran_on = runner_.ran_on();
    if (inputs().size() != program.inputs().size())
      throw Error("the model takes {}, and the program {}", counted(std::ssize(inputs()), "tensor"),
                  program.inputs().size())
          .help("pass the program that was made from this model, and choose its method with --method");
  }

  Verification run() {
    SampleOptions reading = options_.load.samples;
    for (const Port* port : input_ports_)
      if (port->rgb) reading.folded = port->rgb->scaling;
    for (const Arrays& arrays : options_.inputs) call(graph_inputs(reference_, arrays), "given");
    for (const SampleCall& sample : sample_calls(reference_, options_.samples, reading)) {
      const Arrays arrays = sample.load();
      within(sample.source, [&] { call(graph_inputs(reference_, arrays), sample.name); });
    }
    if (options_.inputs.empty() && options_.samples.empty()) make_calls();
    if (reading.folded)
      result_.notes.emplace_back(
          "the program takes RGB bytes, so the export was given the floats that those stand for");
    if (any_node(*reference_.graph, [](const Node& node) { return node.op().info().name == "random"; }))
      result_.notes.emplace_back("the model draws random numbers, which differ from one runtime to another");
    if (runner_.stock() && !result_.ran_on.weight_cache && !program_.method().delegates.empty())
      result_.notes.emplace_back(
          "phones have the weight cache on, but this release's Python binding cannot turn it on");
    result_.notes.insert(result_.notes.end(), judge_.notes.begin(), judge_.notes.end());
    return result_;
  }

 private:
  const Values& inputs() const { return reference_.graph->inputs(); }
  const pte::Notes::Port* note(bool input, size_t tensor) const {
    const std::optional<pte::Notes>& notes = program_.method().notes;
    const std::vector<Port>& ports = input ? runner_.method().inputs : runner_.method().outputs;
    const Port* port = (input ? input_ports_ : output_ports_)[tensor];
    return notes ? &(input ? notes->inputs : notes->outputs)[port - ports.data()] : nullptr;
  }
  bool is_channels_last(int64_t rank) const {
    return rank == 4 && program_.method().notes && program_.method().notes->channels_last;
  }

  Ints in_export_order(const Ints& sizes, const Port& input) const {
    const bool is_moved = input.rgb ? input.rgb->channels_first : is_channels_last(std::ssize(sizes));
    if (!is_moved) return sizes;
    return sizes.size() == 4 ? picked(sizes, {0, 3, 1, 2}) : sizes.size() == 3 ? picked(sizes, {2, 0, 1}) : sizes;
  }

  // The values that both sides take for each symbol.
  std::map<std::string, std::pair<int64_t, int64_t>> symbol_ranges(const Bindings& example) {
    std::map<std::string, std::pair<int64_t, int64_t>> ranges;
    for (size_t k = 0; k < inputs().size(); ++k) {
      const pte::Tensor& declared = *declared_[k];
      const Ints sizes = in_export_order(declared.sizes, *input_ports_[k]);
      for (int64_t axis = 0; axis < std::min<int64_t>(inputs()[k].rank(), std::ssize(sizes)); ++axis) {
        const Size& size = inputs()[k].size(axis);
        const Atom* s = size.linear_symbol();
        if (!s) continue;
        const int64_t most = floor_div(sizes[axis] - size.constant(), size.terms()[0].coefficient);
        auto& [low, high] = ranges
                                .try_emplace(s->text, std::max<int64_t>(s->lower, 1),
                                             std::min(s->upper, example.at(s->text) * most_growth))
                                .first->second;
        high = std::min(high, most);
        if (!declared.dynamic) low = high = most;
        if (!declared.dynamic || most < s->upper || high < most)
          result_.notes.push_back(
              fmt::format("axis {} of input {} is {} in the export and {} {} in the program, and was tried up to {}",
                          axis, tensor_ports(reference_.inputs)[k]->name,
                          s->upper == Size::unbounded ? "unbounded" : fmt::format("at most {}", size.upper()),
                          declared.dynamic ? "at most" : "fixed to", sizes[axis], size.evaluate({{s->text, high}})));
      }
    }
    return ranges;
  }

  void make_calls() {
    const Tensors example = stand_in_inputs(reference_);
    const char* source = reference_.example_inputs.empty() && !example.empty() ? "made up" : "the example";
    std::vector<Bindings> sizes(3, bind_inputs(reference_, example));
    const SymbolRanges ranges = symbol_ranges(sizes[0]);
    for (const auto& [name, range] : ranges) {
      sizes[0][name] = std::max(range.first, std::min(sizes[0][name], range.second));
      sizes[1][name] = range.first;
      sizes[2][name] = range.second;
    }
    for (Bindings& each : sizes) each = nearest_allowed(reference_, each, ranges);
    const bool stateful = has_state(reference_) || has_state(runner_.method());
    int64_t position = 0;
    for (int k = 0; k < calls_with_state; ++k) {
      if (!stateful && std::find(sizes.begin(), sizes.begin() + k, sizes[k]) != sizes.begin() + k) continue;
      Tensors in;
      for (size_t i = 0; i < example.size(); ++i)
        in.push_back(resized(example[i], evaluate(inputs()[i].shape(), sizes[k])));
      const bool altered = k > 0 || !std::ranges::equal(in, example, {}, &Tensor::sizes, &Tensor::sizes);
      const std::string how = altered ? fmt::format("after {}", source) : source;
      Tensors later = in;
      if (stateful && k > 0)
        for (Tensor& x : later) x = advanced(x, position);
      // The model itself may refuse what was made up for it.
      if (!call(later, how, k > 0) && !(stateful && call(in, how, true)))
        result_.notes.push_back(fmt::format("the model refused the inputs of one more call: {}", refusal_));
      int64_t length = 1;
      for (const Tensor& x : in)
        if (is_integer(x.dtype()) && x.rank() == 1) length = std::max(length, x.count());
      position += length;
    }
    // An example of zeros says little about the weights.
    Tensors varied;
    for (size_t i = 0; i < example.size(); ++i)
      varied.push_back(enlivened(resized(example[i], evaluate(inputs()[i].shape(), sizes[0]))));
    if (std::ranges::any_of(example, is_flat)) call(varied, "random, as the example is all one number", true);
  }

  Tensors program_inputs(Tensors in) const {
    for (size_t k = 0; k < in.size(); ++k) {
      if (const std::optional<RgbInput>& rgb = input_ports_[k]->rgb) {
        in[k] = to_rgb_bytes(in[k], *rgb);
        continue;
      }
      const DType dtype = declared_[k]->dtype;
      if (is_channels_last(in[k].rank())) in[k] = in[k].permuted({0, 2, 3, 1});
      if (const pte::Notes::Port* port = note(true, k); port && port->scale > 0) {
        std::vector<double> levels = in[k].values<double>();
        for (double& x : levels)
          x = std::clamp(std::nearbyint(x / port->scale) + port->zero_point, lowest(dtype), highest(dtype));
        in[k] = Tensor::of(dtype, in[k].sizes(), levels);
      }
      if (is_float(in[k].dtype()) && is_float(dtype)) in[k] = in[k].cast(dtype);
    }
    return in;
  }

  Tensor program_output(Tensor y, size_t k) const {
    if (is_channels_last(y.rank())) y = y.permuted({0, 3, 1, 2});
    const pte::Notes::Port* port = note(false, k);
    if (!port || port->scale <= 0) return y;
    std::vector<double> reals = y.values<double>();
    for (double& x : reals) x = (x - port->zero_point) * port->scale;
    return Tensor::of(DType::f32, y.sizes(), reals);
  }

  // False if the reference refuses inputs that are `optional`.
  bool call(Tensors in, const std::string& source, bool optional = false) {
    for (size_t k = 0; k < in.size(); ++k)
      if (const std::optional<RgbInput>& rgb = input_ports_[k]->rgb)
        in[k] = from_rgb_bytes(to_rgb_bytes(in[k], *rgb), *rgb).cast(in[k].dtype());
    const Replay before{*reference_.graph, in, session_.state};
    Arrays expected;
    try {
      session_.sizes = bind_inputs(reference_, in);
      expected = output_arrays(reference_, executor_.run(in, session_));
    } catch (const Error& error) {
      if (!optional) throw;
      refusal_ = error.message;
      return false;
    }
    Types types;
    for (const Tensor& x : in) types.push_back({x.dtype(), shape_of(x.sizes())});
    std::vector<Verification::Output>& outputs =
        result_.calls
            .emplace_back(Verification::Call{fmt::format("{} ({})", in.empty() ? "no inputs" : join(types), source)})
            .outputs;
    const Tensors given = program_inputs(in);
    std::map<std::string, Tensor> state;
    Tensors results;
    try {
      if (!runner_.stock()) state = runner_.prepare(given).state();
      results = runner_.run(given);
    } catch (const Error& error) {
      outputs.push_back(
          {"all", -INFINITY, 0,
           "the program does not run: " + error.message + (error.remedy.empty() ? "" : "; " + error.remedy)});
      for (const std::string& fact : error.notes)
        if (std::ranges::find(result_.notes, fact) == result_.notes.end()) result_.notes.push_back(fact);
      result_.passed = false;
      return true;
    }
    for (size_t k = 0; k < results.size(); ++k) results[k] = program_output(results[k], k);
    outputs = judge_(output_arrays(runner_.method(), results), expected, before);
    if (std::ranges::all_of(outputs, &Verification::Output::passed)) return true;
    if (std::exchange(result_.passed, false) && program_.method().notes && !runner_.stock())
      locate(before, given, state);
    return true;
  }

  void locate(const Replay& before, const Tensors& given, const std::map<std::string, Tensor>& state) {
    std::vector<Shape> shapes;
    for (const Tensor& x : given) shapes.push_back(shape_of(x.sizes()));
    const Method untouched = program_.import(shapes);
    for (Node* node : untouched.graph->nodes())
      if (!node->erased()) untouched.graph->erase_if_dead(*node);
    const std::optional<Origin> found =
        first_departure(before, {*untouched.graph, given, state}, result_.min_snr, options_.threads);
    if (!found) return;
    result_.departs = in_export(*found, *reference_.graph);
    if (is_sealed(program_.method()))
      result_.notes.emplace_back("ptec cannot see inside a partition on the NPU, so any layer of it may be at fault");
  }

  const Method& reference_;
  const StoredProgram& program_;
  const VerifyOptions& options_;
  Runner runner_;
  Executor executor_;
  Judge judge_;
  const std::vector<const pte::Tensor*> declared_ = program_.inputs();
  const std::vector<const Port*> input_ports_ = tensor_ports(runner_.method().inputs),
                                 output_ports_ = tensor_ports(runner_.method().outputs);
  Session session_;
  Verification result_;
  std::string refusal_;
};

}  // namespace

Layer in_export(const Origin& layer, const Graph& reference) {
  for (const Node* node : reference.nodes())
    if (const Origin& own = node->origin();
        (own.module == layer.module || printable(own.module) == layer.module) && own.op == layer.op)
      return layer_of(own);
  return {layer.module, layer.op};
}

Verification compare(const Method& reference, const StoredProgram& program, const VerifyOptions& options) {
  return Comparison(reference, program, options).run();
}

}  // namespace ptec::inline verification
