// Finds each node's importer, runs it, and binds its results.
#include <algorithm>

#include "import/call.h"
#include "import/checks.h"
#include "import/control_flow.h"
#include "import/custom.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline importing {

class NodeImporter {
 public:
  NodeImporter(Scope& scope, const pt2::Node& node) : scope_(scope), call_(scope, node) {}

  void run() {
    if (inline_wrapper(scope_, call_.node)) return;
    row_ = custom_importer(call_);
    if (!row_) find_importer();
    if (!row_) {
      // What arithmetic on sizes gives is recorded as an expression, which its users read.
      if (call_.results_.empty() && is_size_arithmetic()) return;
      throw unsupported();
    }
    const std::vector<Parts> results = compute();
    const bool has_out = call_.is_tensor("out");
    check_all_read();
    for (size_t k = 0; k < results.size(); ++k) {
      const std::string& name = call_.results_[k];
      if (k == 0 && (has_out || (in_place_ && !(row_->traits & Importer::view)))) {
        require(static_cast<bool>(results[0].real), "the export records no result for it to write");
        Alias& target = alias_of(has_out ? "out" : call_.first());
        write(target, results[0]);
        scope_.bind(name, target);
      } else {
        share_memory(scope_.bind(name, results[k]), k);
      }
    }
  }

  // Gives the results some value, so that later nodes can be tried too.
  void stand_in_for_results() {
    for (const std::string& name : call_.results_) {
      Alias& alias = scope_.bind(name, Parts{});
      alias.load = [&scope = scope_, name] {
        const Value zeros = full(scope.graph, scope.type(name), 0);
        return Parts{zeros, scope.meta(name).dtype >= DType::c64 ? zeros : Value()};
      };
    }
  }

 private:
  Error unsupported() const {
    const std::vector<std::string_view> parts = split(call_.node.target, '.');
    if (parts.size() == 3 && parts[0] != "aten" && parts[0] != "prims" && parts[0] != "torch")
      return Error("it is not an op that ptec knows")
          .help("if your app links a kernel for it, add --custom-op {}::{}", parts[0], parts[1]);
    return Error("it is not supported")
        .help("rewrite the layer with other ops, or save the export after run_decompositions()");
  }

  bool is_size_arithmetic() const {
    const std::string& target = call_.node.target;
    return std::ranges::any_of(
        std::initializer_list<const char*>{"_operator.", "torch.", "math.", "builtins.", "aten.sym_"},
        [&](const char* prefix) { return target.starts_with(prefix); });
  }

  bool complex_result(size_t k) const {
    return !call_.results_[k].empty() && scope_.meta(call_.results_[k]).dtype >= DType::c64;
  }
  bool any_complex_result() const {
    return std::ranges::any_of(range(0, std::ssize(call_.results_)), [&](int64_t k) { return complex_result(k); });
  }

  void find_importer() {
    std::string_view name = call_.node.target;
    if (name.starts_with("aten.")) name.remove_prefix(5);
    if (const size_t dot = name.rfind('.'); dot != std::string_view::npos && !name.starts_with("higher_order.")) {
      call_.overload_ = name.substr(dot + 1);
      name = name.substr(0, dot);
    }
    const bool complex = any_complex_result() || std::ranges::any_of(call_.node.inputs, [&](const auto& input) {
                           return call_.is_complex(input.first);
                         });
    const auto found = [&](std::string_view base) {
      const std::string whole = fmt::format("{}.{}", base, call_.overload_), any(base);
      for (const std::string& key : {"complex " + whole, "complex " + any, whole, any}) {
        const auto row = importers().find(key);
        if (row == importers().end() || (!complex && key.starts_with("complex "))) continue;
        row_ = &row->second;
        call_.name_ = split(split(row->first, ' ').back(), '.')[any.find('.') == std::string::npos ? 0 : 1];
        return true;
      }
      return false;
    };
    if (found(name)) return;
    if (name.starts_with("__i"))
      in_place_ = found("__" + std::string(name.substr(3)));
    else if (name.ends_with('_'))
      in_place_ = found(name.substr(0, name.size() - 1));
    else if (name.ends_with("_copy"))
      copies_ = found(name.substr(0, name.size() - 5));
  }

  std::vector<Parts> compute() {
    const bool by_parts = any_complex_result() && !(row_->traits & Importer::for_complex);
    if (by_parts && !(row_->traits & Importer::linear))
      throw Error("it is not supported on complex tensors").help("apply it to the real and imaginary parts");
    if (by_parts) call_.part_ = Call::Part::real;
    const Values first = (*row_)(call_);
    if (by_parts) call_.part_ = Call::Part::imaginary;
    const Values second = by_parts ? (*row_)(call_) : Values{};

    std::vector<Parts> results(call_.results_.size());
    size_t next = 0;
    for (size_t k = 0; k < results.size() && next < first.size(); ++k) {
      results[k].real = conformed(first[next++], k);
      if (!complex_result(k)) continue;
      require(by_parts || next < first.size(), "the export records a complex result, where it gives a real one");
      results[k].imaginary = conformed(by_parts ? second[k] : first[next++], k);
    }
    return results;
  }

  // `value` with the recorded dtype. A different shape would mean that we misread the op.
  Value conformed(Value value, size_t k) const {
    if (!value || call_.results_[k].empty()) return {};
    const Type recorded = call_.result(k);
    if (value.dtype() != recorded.dtype) value = cast(value, recorded.dtype);
    require(std::ranges::equal(value.shape(), recorded.shape, may_equal),
            "this form of it is not supported: it would give {}, where the export has {}", value.type(), recorded);
    return recorded.is_static() ? reshape(value, recorded.shape) : value;
  }

  void check_all_read() {
    // The recorded results reflect these.
    call_.ignore({"out", "dtype", "device", "layout", "memory_format", "pin_memory", "non_blocking"});
    for (size_t k = 0; k < call_.read_.size(); ++k)
      if (const auto& [name, argument] = call_.node.inputs[k]; !call_.read_[k] && !argument.as<pt2::None>())
        throw Error("its argument {} is not supported", name).help("leave that argument at its default");
  }

  Alias& alias_of(Call::Name argument) const { return scope_[name_of(argument)]; }
  const std::string& name_of(Call::Name argument) const {
    require(call_.is_tensor(argument), "its argument {} is not a tensor", argument);
    return call_.find(argument)->as<pt2::Ref>()->name;
  }

  // The (size, stride) runs that a walk over the tensor's elements follows through memory.
  Shape walk(const std::string& name) const {
    const pt2::TensorMeta& meta = scope_.meta(name);
    const Shape sizes = scope_.state.symbols.sizes(meta.sizes), strides = scope_.state.symbols.sizes(meta.strides);
    Shape runs;
    for (size_t axis = std::min(sizes.size(), strides.size()); axis-- > 0;) {
      if (sizes[axis] == 1) continue;
      if (!runs.empty() && runs.end()[-2] * runs.back() == strides[axis])
        runs.end()[-2] = runs.end()[-2] * sizes[axis];
      else
        runs.insert(runs.end(), {sizes[axis], strides[axis]});
    }
    return runs;
  }

  // The tensor that result `k` may be a view of: the first argument, or if that is a list, its item `k`.
  const pt2::Ref* viewed(size_t k) const {
    const pt2::Argument& first = call_.node.inputs[0].second;
    const auto* list = first.as<pt2::List>();
    require(!list || k < list->size(), "the export records too many results for it");
    const pt2::Ref* ref = (list ? (*list)[k] : first).as<pt2::Ref>();
    return ref && ref->kind == pt2::Ref::Kind::tensor ? ref : nullptr;
  }

  std::function<Value(Value)> view_function(const Alias& base, const Alias& result, size_t k) {
    const Value made = result.parts.real;
    if (!base.parts.imaginary != !result.parts.imaginary) {
      if (call_.name() == "real" || call_.name() == "imag")
        return [part = call_.name() == "imag"](Value pairs) { return select(pairs, -1, part); };
      Shape shape = made.shape();
      if (result.parts.imaginary) shape.emplace_back(2);
      return [shape](Value pairs) { return reshape(pairs, shape); };
    }
    if (call_.node.inputs[0].second.as<pt2::List>()) {
      const bool grew = made.from<Expand>() && made.type().count() != base.parts.real.type().count();
      return [made, small = grew ? made.producer().input() : made](Value x) {
        return expand(reshape(x, small.shape()), made.shape());
      };
    }
    // The other views that know of complex tensors leave them as they are.
    if (row_->traits & Importer::for_complex) return [](Value x) { return x; };
    // A start that a tensor gives is read once, when the view is taken.
    if (call_.is_tensor("start"))
      return [op = made.producer().op(), positions = made.producer().inputs().back()](Value x) {
        return add_op(op, {x, positions});
      };
    // Running the importer again would make every piece of a split, for each one that is read or written.
    if (call_.results_.size() > 1) {
      std::vector<Op> steps;
      Value at = made;
      for (; at != base.parts.real && (at.from<Slice>() || at.from<Reshape>()); at = at.producer().input())
        steps.insert(steps.begin(), at.producer().op());
      if (at == base.parts.real)
        return [steps](Value x) {
          for (const Op& step : steps) x = add_op(step, {x});
          return x;
        };
    }
    if (!replay_) replay_ = std::make_shared<Call>(call_);
    return [call = replay_, row = row_, k](Value x) {
      call->stand_in_ = x;
      return (*row)(*call)[k];
    };
  }

  void share_memory(Alias& result, size_t k) {
    if (copies_ || !(row_->traits & (Importer::view | Importer::view_or_copy | Importer::entangles)) || !viewed(k))
      return;
    require(static_cast<bool>(result.parts.real), "the export records too many results for it");
    const std::string &from = viewed(k)->name, &to = call_.results_[k];
    const bool same_dtype = scope_.meta(from).dtype == scope_.meta(to).dtype;
    if (row_->traits & Importer::view_or_copy && (!same_dtype || call_.flag("copy", false) || walk(from) != walk(to)))
      return;
    // A tensor that is resized beyond its memory moves to new memory.
    if (call_.name().starts_with("resize") &&
        (!in_place_ || (scope_.type(to).count() - scope_.type(from).count()).upper() > 0))
      return;
    Alias& base = scope_[from];
    result.memory = base.memory;
    if (row_->traits & Importer::entangles || scope_.type(from).dtype != scope_.type(to).dtype) {
      result.memory->entangled = true;
      return;
    }
    result.base = &base;
    result.writes_seen = base.memory->writes;
    result.view = view_function(base, result, k);
  }

  Scope& scope_;
  Call call_;
  std::shared_ptr<Call> replay_;  // For all the views that it gives.
  const Importer* row_ = nullptr;
  bool in_place_ = false, copies_ = false;
};

void Scope::import_node(const pt2::Node& node) { NodeImporter(*this, node).run(); }

void Scope::import_nodes() {
  for (const pt2::Node& node : source.nodes) {
    const Origin origin{node.module, node.target, node.source};
    graph.set_origin(origin);
    NodeImporter importer(*this, node);
    try {
      importer.run();
      check_assumptions(*this);
    } catch (const Error& error) {
      state.refusals.emplace_back(origin, error);
      importer.stand_in_for_results();
    }
  }
}

}  // namespace ptec::inline importing
