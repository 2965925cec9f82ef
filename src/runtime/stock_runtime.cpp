#include "runtime/stock_runtime.h"

#include <algorithm>
#include <cmath>

#include "base/environment.h"
#include "base/json.h"
#include "base/parse.h"
#include "base/python_servers.h"
#include "base/threads.h"

namespace ptec::inline runtime {
namespace {

constexpr size_t most_log_lines = 6;

bool needs_llm_kernels(const pte::Program& program) {
  return std::ranges::any_of(pte::kernels_of(program),
                             [](const std::string& name) { return name.starts_with("llama::"); });
}

// This is a limit of the binding and no fault of the program, so it must not fail a verification.
void require_passable_inputs(const pte::Method& method, const std::string& release) {
  const bool passes_floats =
      !release.starts_with("1.0.") && !release.starts_with("1.1.") && !release.starts_with("1.2.");
  for (const int index : method.inputs)
    if (!passes_floats && std::holds_alternative<double>(method.values[index]))
      throw Error("it takes a Python float, which the Python binding of ExecuTorch {} cannot pass", release)
          .help("use release 1.3 or later, or export the model without that input");
}

JsonValue literal_json(const Literal& literal) {
  return std::visit(
      []<class T>(const T& value) -> JsonValue {
        if constexpr (std::is_same_v<T, std::monostate>)
          return {{"literal", nullptr}};
        else if constexpr (std::is_same_v<T, double>)  // As text, which need not be finite.
          return {{"real", fmt::format("{}", value)}};
        else
          return {{"literal", value}};
      },
      literal);
}

std::string request(std::string_view name, const JsonValue& arguments = JsonValue::object()) {
  return json_text(JsonValue::array({name, arguments}));
}

// The runtime would refuse these too, but with a number for a reason.
void check_input(const std::string& name, const Tensor& x, const Type& largest, bool dynamic) {
  const Type given{x.dtype(), shape_of(x.sizes())};
  if (!dynamic)
    require(given == largest, "input {} is {}, but the program takes {}", name, given, largest);
  else if (given.dtype != largest.dtype || given.rank() != largest.rank() || x.count() > largest.count().value())
    throw Error("input {} is {}, but the program takes at most {}", name, given, largest)
        .help("compile the model with a higher bound");
}

Tensor in_dim_order(const Tensor& x, Ints order) {
  if (x.rank() > std::ssize(order)) order.push_back(x.rank() - 1);  // The parts of a complex number.
  return std::ranges::is_sorted(order) ? x : x.permuted(order);
}

template <class Number>
Number reply_number(std::string_view text) {
  Number number{};
  ensure(parse_number(text, number), "the stock runtime's helper gives a number");
  return number;
}

// `type` is such as "f32,2,3".
Tensor reply_tensor(std::string_view type, const Bytes& data) {
  const std::vector<std::string_view> parts = split(type, ',');
  const std::optional<DType> dtype = parse_dtype(parts[0]);
  if (!dtype) throw Bug("the stock runtime's helper gives the type {}", type);
  Ints sizes;
  for (const std::string_view size : std::span(parts).subspan(1)) sizes.push_back(reply_number<int64_t>(size));
  // A large message lies in a buffer of many megabytes, which a result should not hold on to.
  return {*dtype, sizes, Bytes::copy_of(data.span())};
}

}  // namespace

bool wants_stock_runtime(const LoadOptions& options) {
  if (!options.on.empty() && options.on != "ptec" && options.on != "executorch")
    throw Error("there is no runtime called {}", options.on).help("choose ptec or executorch");
  return options.on == "executorch";
}

StockRuntime::StockRuntime(const StoredProgram& program, int threads)
    : program_(program), threads_(threads > 0 ? std::min(threads, available_cpus()) : available_cpus()) {
  program.require_weights();
  const LoadOptions& options = program.options();
  const std::string python = options.python.empty() ? find_python() : options.python;
  const std::string libraries = program.emulator_libraries();
  python_ = start_python(
      PythonServer::stock_runtime, python,
      {program.path(), program.weights_path(), program.method().name, libraries, program.runtime_library()});
  try {
    const Reply reply =
        ask(request("start", {{"threads", threads_}, {"llm_kernels", needs_llm_kernels(program.program())}}), {},
            fmt::format("{} cannot start ExecuTorch", python));
    ran_on_ = {.name = "executorch",
               .release = reply[0],
               .weight_cache = reply[1] == "1",
               .emulator = program.uses_emulator()};
  } catch (Error& error) {
    throw std::move(error).help("pip install executorch, or set PTEC_PYTHON to a Python that has it");
  }
  require_passable_inputs(program.method(), ran_on_.release);
}

void StockRuntime::load() {
  if (loaded_) return;
  try {
    const Reply reply = ask(request("load"), {}, fmt::format("ExecuTorch {} does not load it", ran_on_.release));
    load_seconds_ = reply_number<double>(reply[0]);
  } catch (Error& error) {
    throw std::move(error).help("use a release that has its kernels and backends, or compile it again for this one");
  }
  loaded_ = true;
}

Tensors StockRuntime::run(const Method& method, const Tensors& inputs) {
  const std::vector<const pte::Tensor*> declared = program_.inputs();
  ensure(inputs.size() == declared.size(), "a program is given one tensor for each that it takes");
  JsonValue arguments = JsonValue::array();
  Tensors sent;
  for (const Port& port : method.inputs) {
    if (port.literal) {
      arguments.push_back(literal_json(*port.literal));
      continue;
    }
    const size_t k = sent.size();
    const pte::Tensor& tensor = *declared[k];
    check_input(port.name, inputs[k], method.graph->inputs()[k].type(), tensor.dynamic);
    const Ints& sizes = inputs[k].sizes();
    arguments.push_back({{"dtype", to_string(tensor.dtype)},
                         {"sizes", Ints(sizes.begin(), sizes.begin() + std::ssize(tensor.sizes))},
                         {"channels_last", tensor.dim_order == Ints{0, 2, 3, 1}}});
    sent.push_back(in_dim_order(inputs[k], tensor.dim_order));
  }
  load();
  Tensors outputs;
  const auto read_outputs = [&](const Reply& reply) {
    ensure(reply.size() == method.outputs.size() + 1, "the stock runtime gives the outputs that the program declares");
    busy_seconds_ += reply_number<double>(reply[0]);
    for (size_t k = 0; k < method.outputs.size(); ++k) {
      if (reply[k + 1].empty()) continue;
      const Bytes data = python_->channel().receive();
      if (!method.outputs[k].literal) outputs.push_back(reply_tensor(reply[k + 1], data));
    }
  };
  ask(request("run", {{"inputs", arguments}}), sent, fmt::format("the call failed on ExecuTorch {}", ran_on_.release),
      read_outputs);
  require(outputs.size() == tensor_ports(method.outputs).size(), "ExecuTorch {} leaves one of its outputs empty",
          ran_on_.release);
  return outputs;
}

uint64_t StockRuntime::peak_bytes() {
  return reply_number<uint64_t>(ask(request("peak_bytes"), {}, "ExecuTorch's memory cannot be measured")[0]);
}

StockRuntime::Reply StockRuntime::ask(const std::string& request, const Tensors& tensors, const std::string& failure,
                                      const std::function<void(const Reply&)>& read_rest) {
  if (ending_.empty()) {
    Bytes answer;
    try {
      Channel& channel = python_->channel();
      channel.send(bytes_of(request));
      for (const Tensor& x : tensors) channel.send(x.bytes().span());
      answer = channel.receive();
      if (const std::vector<std::string_view> fields = split(answer.text(), '\0'); fields[0] == "ok") {
        Reply reply(fields.begin() + 1, fields.end());
        if (read_rest) read_rest(reply);
        python_->take_errors();  // What a good call logged explains no later one.
        return reply;
      }
    } catch (const Channel::Closed&) {
      ending_ = python_->stop();
    } catch (...) {
      // The rest of this reply would be taken for the next one.
      python_->stop();
      ending_ = "a call that was interrupted";
      throw;
    }
    if (ending_.empty()) throw with_log(Error("{}: {}", failure, split(answer.text(), '\0').back()));
  }
  throw with_log(Error("{}: its process ended with {}", failure, ending_));
}

Error StockRuntime::with_log(Error error) {
  const std::string log = python_->take_errors();
  // The first lines have the cause, and later ones only pass it on.
  for (const std::string_view line : split(log, '\n')) {
    // A line starts with its place in brackets. Some releases quote the rest in their exception.
    const std::string_view words = line.substr(line.find(']') + 1);
    if (error.message.find(words) == std::string::npos && error.notes.size() < most_log_lines)
      error.notes.emplace_back(line);
  }
  return error;
}

}  // namespace ptec::inline runtime
