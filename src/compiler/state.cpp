#include "compiler/state.h"

#include <algorithm>
#include <set>
#include <utility>

#include "models/seq2seq.h"
#include "ops/state.h"
#include "runtime/load.h"

namespace ptec::inline compiler {
namespace {

constexpr uint64_t buffer_alignment = 64;
constexpr size_t most_buffers_named = 3;

// What the methods do with the buffers of one name. Methods are known by their places.
struct BufferUse {
  std::map<size_t, Constant> readers;  // With the initial value that each has.
  std::map<size_t, Type> writers;

  // A method that writes it, and another that reads it.
  std::optional<std::pair<size_t, size_t>> crossing() const {
    for (const auto& [writer, type] : writers)
      for (const auto& [reader, initial] : readers)
        if (writer != reader) return std::pair(writer, reader);
    return std::nullopt;
  }
};
using BufferUses = std::map<std::string, BufferUse>;

BufferUses find_uses(const std::vector<Method>& methods) {
  BufferUses uses;
  for (size_t k = 0; k < methods.size(); ++k)
    for (const Node* node : methods[k].graph->nodes()) {
      if (const auto* read = node->as<ReadState>()) uses[read->name].readers.emplace(k, read->initial);
      if (const auto* write = node->as<WriteState>()) uses[write->name].writers.emplace(k, node->input().type());
    }
  return uses;
}

Error undecided(const BufferUses& crossing, const std::vector<Source>& sources) {
  const auto& [name, use] = *crossing.begin();
  const auto [writer, reader] = use.crossing().value();
  Error error("method {} writes the buffer {}, and method {} reads it", sources[writer].method, name,
              sources[reader].method);
  std::vector<std::string> others;
  for (const auto& [other, other_use] : crossing)
    if (other != name && others.size() < most_buffers_named) others.push_back(other);
  if (!others.empty())
    error.notes.push_back(
        fmt::format("the same goes for {}{}", join(others), crossing.size() > others.size() + 1 ? " and more" : ""));
  return std::move(error).help(
      "add --state shared for one buffer that all methods use, or --state separate for a copy in each");
}

bool is_all_zeros(const Tensor& x) {
  return std::ranges::all_of(x.bytes().span(), [](std::byte byte) { return byte == std::byte{0}; });
}

// Refuses a buffer that is not the same in every method.
StatePlan::Shared agreed_buffer(const std::string& name, const BufferUse& use, const std::vector<Source>& sources,
                                uint64_t& arena_size) {
  const size_t first = use.readers.begin()->first;
  const Constant& initial = use.readers.begin()->second;
  const auto require_type = [&](size_t method, const Type& type) {
    if (type != initial.type())
      throw Error("the buffer {} cannot be shared: it is {} in method {}, but {} in method {}", name, initial.type(),
                  sources[first].method, type, sources[method].method)
          .help("give the two buffers one type, or other names");
  };
  for (const auto& [writer, type] : use.writers) require_type(writer, type);
  const Tensor values = initial.load();
  for (const auto& [reader, other] : use.readers) {
    require_type(reader, other.type());
    if (!other.same_recipe(initial) && other.load().bytes().text() != values.bytes().text())
      throw Error("the buffer {} cannot be shared: methods {} and {} start it at different values", name,
                  sources[first].method, sources[reader].method)
          .help("export both with the buffer as it is to start, and do not run the model in between");
  }
  const auto reserve = [&](uint64_t bytes) {
    return std::exchange(arena_size, arena_size + align_up(std::max<uint64_t>(bytes, 1), buffer_alignment));
  };
  StatePlan::Shared shared{.name = name, .initial = initial, .offset = reserve(initial.type().largest_bytes())};
  if (!is_all_zeros(values)) shared.flag_offset = reserve(1);
  values.bytes().release();
  return shared;
}

void share(const BufferUses& crossing, const std::vector<Source>& sources, std::vector<Method>& methods) {
  uint64_t arena_size = 0;
  for (const auto& [name, use] : crossing) {
    const StatePlan::Shared shared = agreed_buffer(name, use, sources, arena_size);
    for (size_t k = 0; k < methods.size(); ++k)
      if (use.readers.contains(k) || use.writers.contains(k)) methods[k].state_plan.shared.push_back(shared);
  }
  for (Method& method : methods) method.state_plan.shared_bytes = arena_size;
}

// Some hosts give all methods the same arenas, asked or not. So each method's own state gets one that no other uses.
void keep_apart(std::vector<Method>& methods, int next_arena) {
  for (Method& method : methods) {
    const auto is_own_state = [&](const Node* node) {
      const auto* read = node->as<ReadState>();
      return read && std::ranges::count(method.state_plan.shared, read->name, &StatePlan::Shared::name) == 0;
    };
    if (std::ranges::any_of(method.graph->nodes(), is_own_state)) method.state_plan.own_arena = next_arena++;
  }
}

}  // namespace

std::vector<Method> load_with_state(const std::vector<Source>& sources, const CompileOptions& options,
                                    const Pipeline& pipeline) {
  const bool shares = options.state == "shared";
  if (!shares && !options.state.empty() && options.state != "separate")
    throw Error("state cannot be {}", options.state).help("choose shared or separate");
  std::vector<Method> methods = load_methods(sources, options.load, pipeline);
  if (methods.size() == 1 && !shares) return methods;
  std::set<std::string> written;
  for (const auto& [name, use] : find_uses(methods))
    if (!use.writers.empty()) written.insert(name);
  BufferUses crossing;
  // Whisper's two decoders are for different hosts, and none calls both.
  const bool is_one_seq2seq =
      is_seq2seq(methods[0]) && std::ranges::count(sources, sources[0].path, &Source::path) == std::ssize(sources);
  if (!written.empty() && options.state != "separate" && !is_one_seq2seq) {
    // To a model that only reads a buffer, it has been a constant so far.
    methods = load_methods(sources, options.load, pipeline, written);
    crossing = find_uses(methods);
    std::erase_if(crossing, [](const auto& entry) { return !entry.second.crossing(); });
  }
  if (!shares && !crossing.empty()) throw undecided(crossing, sources);
  if (shares && crossing.empty())
    throw Error("there is no state to share, as no method reads a buffer that another writes")
        .help("give the buffer one name in all the exports, or leave --state shared out");
  share(crossing, sources, methods);
  keep_apart(methods, StatePlan::shared_arena + (shares ? 1 : 0));
  return methods;
}

std::vector<std::string> shared_buffers(const std::vector<Method>& methods) {
  std::set<std::string> names;
  for (const Method& method : methods)
    for (const StatePlan::Shared& shared : method.state_plan.shared) names.insert(shared.name);
  return {names.begin(), names.end()};
}

std::vector<std::string> written_elsewhere(const Method& method) {
  std::vector<std::string> names;
  for (const StatePlan::Shared& shared : method.state_plan.shared) names.push_back(shared.name);
  for (const Node* node : method.graph->nodes())
    if (const auto* write = node->as<WriteState>()) std::erase(names, write->name);
  return names;
}

}  // namespace ptec::inline compiler
