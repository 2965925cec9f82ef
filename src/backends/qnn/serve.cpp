#include "backends/qnn/serve.h"

#include <utility>

#include "backends/qnn/library.h"
#include "backends/qnn/wire.h"
#include "base/stopwatch.h"

namespace ptec::qnn {
namespace {

// `failure` is that of the context that is being built, and `seconds` the library's time that is yet to be reported.
void answer(Channel& channel, Library& library, std::string& failure, double& seconds) {
  wire::Reader in(channel.receive());
  const auto attempt = [&](const std::function<void()>& step) {
    const Stopwatch watch;
    try {
      if (failure.empty()) step();
    } catch (const Error& error) {
      end_if_starved();
      failure = error.message;
      for (const std::string& note : error.notes) failure += ": " + note;
    }
    seconds += watch.seconds();
  };
  switch (in.next<wire::Request>()) {
    case wire::Request::validate:
      attempt([&] {
        auto tensors = in.next<std::vector<Tensor>>();
        const auto data = in.next<std::vector<std::string>>();
        library.validate(std::move(tensors), data, in.next<Node>());
      });
      return channel.send(bytes_of(wire::message(std::exchange(failure, {}))));
    case wire::Request::budget: return set_budget({in.next<double>(), in.next<uint64_t>()});
    case wire::Request::context: return attempt([&] { library.begin_context(in.next<bool>()); });
    case wire::Request::graph: return attempt([&] { library.begin_graph(in.next<std::string>()); });
    case wire::Request::tensor: {
      auto tensor = in.next<Tensor>();
      const Bytes data = tensor.kind == Tensor::constant ? channel.receive() : Bytes();
      return attempt([&] { library.add_tensor(std::move(tensor), data.span()); });
    }
    case wire::Request::node: return attempt([&] { library.add_node(in.next<Node>()); });
    case wire::Request::finalize: {
      Estimate estimate;
      attempt([&] { estimate = library.finalize(); });
      return channel.send(bytes_of(wire::message(failure, estimate)));
    }
    case wire::Request::binary: {
      Bytes payload;
      attempt([&] { payload = library.payload(in.next<int>()); });
      channel.send(bytes_of(wire::message(std::exchange(failure, {}), std::exchange(seconds, 0))));
      if (payload.size() > 0) channel.send(payload.span());
      return library.end_context();
    }
    case wire::Request::load: {
      const Bytes binary = channel.receive();
      Graph graph;
      attempt([&] { graph = library.load(binary, in.next<std::string>()); });
      return channel.send(bytes_of(wire::message(std::exchange(failure, {}), graph.tensors)));
    }
    case wire::Request::execute: {
      const auto index = in.next<size_t>();
      std::vector<Bytes> inputs(in.next<size_t>()), outputs;
      for (Bytes& input : inputs) input = channel.receive();
      attempt([&] { outputs = library.execute(index, inputs); });
      channel.send(bytes_of(wire::message(std::exchange(failure, {}))));
      for (const Bytes& output : outputs) channel.send(output.span());
      return;
    }
  }
}

void serve(Channel& channel) {
  const auto options = wire::Reader(channel.receive()).next<Compiler::Options>();
  std::optional<Library> library;
  wire::Greeting greeting;
  const Stopwatch loading;
  try {
    greeting.version = library.emplace(options).version();
  } catch (const Error& error) {
    end_if_starved();
    greeting = {.refusal = error.message, .remedy = error.remedy, .notes = error.notes};
  }
  double seconds = loading.seconds();
  channel.send(bytes_of(wire::message(greeting)));
  std::string failure;
  while (library) answer(channel, *library, failure, seconds);
}

const WorkerRole worker_role("qnn", serve);

}  // namespace

std::unique_ptr<WorkerProcess> start_worker(const Compiler::Options& options) {
  auto worker = std::make_unique<WorkerProcess>(worker_role);
  try {
    worker->channel().send(bytes_of(wire::message(options)));
  } catch (const Channel::Closed&) {
    // The caller learns of it when it waits for the greeting.
  }
  return worker;
}

}  // namespace ptec::qnn
