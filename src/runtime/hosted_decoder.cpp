#include "runtime/hosted_decoder.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/process.h"
#include "ir/define_op.h"

namespace ptec::inline runtime {
namespace {

constexpr size_t first_cache = 3;
constexpr float host_hidden = -65535;
// Of one call of the decoder, whose logits are all held.
constexpr int64_t longest_call = 128;

int64_t position_axis(const Types& ports, size_t input) {
  return input - first_cache < (ports.size() - first_cache) / 2 ? 3 : 2;
}

// It has room for the whole context, and starts as zero bytes.
const Tensor& whole_cache(const Types& ports, size_t input, Session& session) {
  const auto [entry, is_new] = session.state.try_emplace(fmt::format("cache {}", input));
  if (is_new) {
    entry->second = {ports[input].dtype,
                     fixed(ports[input].with_size(position_axis(ports, input), ports[1].size(3)).shape)};
    std::memset(entry->second.data(), 0, entry->second.bytes().size());
  }
  return entry->second;
}

void require_contract(const Method& method, std::string_view name, const Types& first_ports) {
  const Types ports = types_of(method.graph->inputs()), results = types_of(method.graph->outputs());
  const auto check = [&](bool holds, std::string_view what) {
    if (!holds)
      throw Error("ptec cannot call its method {}, for want of {}", name, what)
          .help("compile the model with ptec, or run each method with ptec run --method");
  };
  check(ports.size() == first_ports.size() && ports.size() > first_cache && ports.size() % 2 == 1 &&
            results.size() == ports.size() - 2 && std::ranges::all_of(ports, &Type::is_static),
        "tokens, a mask, positions and two caches for each layer");
  check(ports[0].rank() == 2 && ports[0].size(0) == 1 && is_integer(ports[0].dtype) && ports[2].shape == ports[0].shape,
        "one row of tokens, with their positions");
  const Size& n = ports[0].size(1);
  check(ports[1].dtype == DType::f32 && ports[1].rank() == 4 && ports[1].count() == n * ports[1].size(3) &&
            ports[1].size(3) == first_ports[1].size(3) && n.value() > 0,
        "an f32 mask");
  check(results[0].dtype == DType::f32 && results[0].rank() == 3 && results[0].count() == n * results[0].size(2),
        "f32 logits for every token");
  for (size_t k = first_cache; k < ports.size(); ++k) {
    const int64_t axis = position_axis(ports, k);
    check(ports[k].rank() == 4 && ports[k].size(axis) == ports[1].size(3) - n &&
              results[k - 2].dtype == ports[k].dtype && results[k - 2].shape == ports[k].with_size(axis, n).shape &&
              first_ports[k].dtype == ports[k].dtype && first_ports[k].with_size(axis, n).shape == results[k - 2].shape,
          "caches that match what it gives");
  }
}

class Host {
 public:
  Host(Runner prefill, Runner decode)
      : prefill_(std::move(prefill)), decode_(std::move(decode)), ports_(types_of(prefill_.method().graph->inputs())) {
    require_contract(prefill_.method(), hosted_methods[0], ports_);
    require_contract(decode_.method(), hosted_methods[1], ports_);
    require(decode_.method().graph->inputs()[0].size(1) == 1 &&
                decode_.method().graph->outputs()[0].size(2) == vocabulary(),
            "its method {} does not decode one token", hosted_methods[1]);
  }

  int64_t chunk() const { return ports_[0].size(1).value(); }
  int64_t context() const { return ports_[1].size(3).value(); }
  int64_t vocabulary() const { return prefill_.method().graph->outputs()[0].size(2).value(); }

  Tensor logits_of(const Ints& tokens, int64_t start, Session& session) {
    const std::scoped_lock lock(mutex_);
    const int64_t total = std::ssize(tokens);
    require(start >= 0 && start + total <= context(), "the positions from {} to {} are not within the context of {}",
            start, start + total - 1, context());
    const Tensor logits(DType::f32, {1, total, vocabulary()});
    for (int64_t done = 0; done < total;) {
      allow_interrupt();
      // The runner aborts on a prompt that reaches into the last chunk of the context. Here it goes on, token by token.
      const int64_t room = context() - chunk() - start - done;
      const int64_t count = std::max<int64_t>(std::min({total - done, chunk(), room}), 1);
      const Tensor part =
          call(count > 1 ? prefill_ : decode_, {&tokens[done], &tokens[done] + count}, start + done, session);
      std::copy_n(part.data<float>(), count * vocabulary(), logits.data<float>() + done * vocabulary());
      done += count;
    }
    return logits;
  }

 private:
  static Tensor call(Runner& method, const Ints& tokens, int64_t stored, Session& session) {
    const Types ports = types_of(method.method().graph->inputs());
    const Tensors results = method.run(hosted_inputs(ports, tokens, stored, session));
    for (size_t k = first_cache; k < ports.size(); ++k) {
      const Tensor &fresh = results[k - 2], &whole = whole_cache(ports, k, session);
      const int64_t axis = position_axis(ports, k);
      const int width = byte_size(whole.dtype());
      Ints real = fresh.sizes();
      real[axis] = std::ssize(tokens);
      copy_strided(fresh.data(), fresh.strides(), whole.data() + stored * whole.strides()[axis] * width,
                   whole.strides(), real, width);
    }
    return results[0];
  }

  std::mutex mutex_;
  Runner prefill_, decode_;
  Types ports_;
};

struct HostedCall {
  static const OpInfo info;
  std::shared_ptr<Host> host;
  Type infer(const Types& in) const {
    require(host != nullptr, "a hosted decoder comes only from its two methods");
    return {DType::f32, {1, in[0].size(1), host->vocabulary()}};
  }
  Tensor run(const Frame& f) const {
    return host->logits_of(f.in[0].values<int64_t>(), f.in[1].values<int64_t>()[0], f.session);
  }
};
const OpInfo HostedCall::info = define_op<HostedCall>("hosted_decoder", opaque | ordered);

}  // namespace

Tensor host_mask(int64_t tokens, int64_t past, int64_t stored) {
  std::vector<float> mask(tokens * (past + tokens), host_hidden);
  for (int64_t row = 0; row < tokens; ++row) {
    const auto first = mask.begin() + row * (past + tokens);
    std::fill_n(first, stored, 0);
    std::fill_n(first + past, row + 1, 0);
  }
  return Tensor(DType::f32, {1, 1, tokens, past + tokens}).assign(mask);
}

Tensors hosted_inputs(const Types& ports, Ints tokens, int64_t stored, Session& session) {
  const int64_t count = ports[0].size(1).value(), past = ports[1].size(3).value() - count;
  tokens.resize(count);
  Tensors inputs{Tensor::of(ports[0].dtype, {1, count}, tokens), host_mask(count, past, stored),
                 Tensor::of(ports[2].dtype, {1, count}, range(stored, stored + count))};
  for (size_t k = first_cache; k < ports.size(); ++k) {
    const Tensor& whole = whole_cache(ports, k, session);
    inputs.push_back(whole.view(fixed(ports[k].shape), 0, whole.strides()));
  }
  return inputs;
}

bool is_hosted_decoder(const pte::Program& program) {
  return std::ranges::all_of(hosted_methods, [&](std::string_view name) {
    return std::ranges::count(program.methods, name, &pte::Method::name) > 0;
  });
}

Method host_decoder(Runner prefill, Runner decode) {
  const auto host = std::make_shared<Host>(std::move(prefill), std::move(decode));
  Method method{.inputs = {{.name = "tokens", .role = Port::tokens}, {.name = "input_pos", .role = Port::positions}},
                .outputs = {{.name = "logits", .role = Port::logits}}};
  method.state = {{.name = "caches", .kind = StateBuffer::kv_cache, .positions = host->context()}};
  Graph& graph = *method.graph;
  const int64_t most = std::min(ceil_div(longest_call, host->chunk()) * host->chunk(), host->context());
  const Value tokens = graph.add_input({DType::i64, {1, Size::symbol("n", 1, most)}});
  graph.set_outputs({graph.add(HostedCall{host}, {tokens, graph.add_input({DType::i64, {1}})})});
  return method;
}

}  // namespace ptec::inline runtime
