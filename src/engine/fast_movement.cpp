// Ops that copy. A run of permutes and slices is one copy.
#include <algorithm>

#include "engine/linear_int4.h"
#include "engine/packed_weights.h"
#include "engine/view.h"
#include "ops/index.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::inline engine {
namespace {

// From a view to one of the same sizes.
struct Copy {
  struct Axis {
    int64_t size, from, to;
  };

  void operator()(const Call& call) const {
    // Innermost first, with neighbours that both sides step through alike as one.
    Axis axes[max_axes + 2];
    int rank = 0;
    int64_t count = 1;
    for (size_t k = from.sizes.size(); k-- > 0;) {
      const Axis axis{.size = call(from.sizes[k]), .from = call(from.strides[k]), .to = call(to.strides[k])};
      count *= axis.size;
      if (Axis* inner = rank > 0 ? &axes[rank - 1] : nullptr;
          inner && axis.from == inner->from * inner->size && axis.to == inner->to * inner->size)
        inner->size *= axis.size;
      else if (axis.size != 1)
        axes[rank++] = axis;
    }
    if (count == 0) return;
    while (rank < 2) axes[rank++] = {.size = 1, .from = 1, .to = 1};
    Axis* dense = std::find_if(axes + 1, axes + rank, [](const Axis& axis) { return axis.from == 1 && axis.size > 1; });
    const bool runs = axes[0].from == 1 && axes[0].to == 1,
               transposes = !runs && width == 4 && axes[0].to == 1 && dense != axes + rank;
    if (transposes) std::swap(axes[1], *dense);
    // An image's three channels would make for a loop that is all overhead.
    if (!runs && !transposes && axes[0].size < 8 && axes[1].size > axes[0].size) std::swap(axes[0], axes[1]);
    const int64_t height = transposes ? call.kernels.tile_sizes.transpose_columns
                                      : std::max<int64_t>(4096 / axes[0].size, 1),
                  bands = divide_round_up(axes[1].size, height);
    call.workers.parallel_ranges(
        count / axes[0].size / axes[1].size * bands, std::min(height, axes[1].size) * axes[0].size,
        [&](int64_t task, int64_t end, Workspace&) {
          for (; task < end; ++task) {
            const int64_t first = task % bands * height, rows = std::min(height, axes[1].size - first);
            int64_t read = call(from.offset) + first * axes[1].from, written = call(to.offset) + first * axes[1].to;
            for (int64_t k = 2, rest = task / bands; k < rank; rest /= axes[k++].size) {
              read += rest % axes[k].size * axes[k].from;
              written += rest % axes[k].size * axes[k].to;
            }
            const std::byte* x = call.at<std::byte>(slot) + read * width;
            std::byte* y = call.at<std::byte>(to.base.id()) + written * width;
            if (transposes)
              call.kernels.transpose(reinterpret_cast<const float*>(x), axes[0].from, axes[0].size, rows,
                                     reinterpret_cast<float*>(y), axes[1].to);
            else if (runs)
              call.kernels.copy_runs(x, axes[1].from * width, rows, axes[0].size * width, y, axes[1].to * width);
            else
              for (int64_t row = 0; row < rows; ++row, x += axes[1].from * width, y += axes[1].to * width)
                (width == 1   ? copy_spaced<1>
                 : width == 2 ? copy_spaced<2>
                 : width == 4 ? copy_spaced<4>
                              : copy_spaced<8>)(x, axes[0], y);
          }
        });
  }
  template <int bytes>
  static void copy_spaced(const std::byte* x, Axis axis, std::byte* y) {
    for (int64_t k = 0; k < axis.size; ++k) std::memcpy(y + k * axis.to * bytes, x + k * axis.from * bytes, bytes);
  }

  View from, to;
  int slot, width;
};

Copy copy(const View& from, const View& to, Planner& planner) {
  return {.from = from.shared(planner),
          .to = to.shared(planner),
          .slot = planner.read(from.base),
          .width = byte_size(to.base.dtype())};
}

FastStep concat_step(const Node& node, const Concat& op, Planner& planner) {
  std::vector<Copy> parts;
  View to = View::of(node.output());
  for (const Value x : node.inputs()) {
    parts.push_back(copy(View::behind(x), to, planner));
    to.offset = to.offset + x.size(op.axis) * to.strides[op.axis];
  }
  return [parts](const Call& call) {
    for (const Copy& part : parts) part(call);
  };
}

FastStep pad_step(const Node& node, const Pad& op, Planner& planner) {
  if (!is_f32(node.output())) return {};
  View to = View::of(node.output());
  for (size_t axis = 0; axis < op.before.size(); ++axis) to.offset = to.offset + op.before[axis] * to.strides[axis];
  return [inside = copy(View::behind(node.input()), to, planner), count = node.output().type().count(),
          value = static_cast<float>(op.value)](const Call& call) {
    std::fill_n(call.at(inside.to.base.id()), call(count), value);
    inside(call);
  };
}

// Writes one row of a constant table as floats. Null unless the table is held in a narrower form.
std::function<void(const Call&, int64_t row, float* y)> narrow_rows(Value x, Planner& planner) {
  if (!x.constant() || x.rank() != 2 || !is_f32(x)) return {};
  if (is_int4_weight(x, planner.kernels))
    return [table = PackedWeights::of(x, kernels::Algorithm::int4, 1, planner)](
               const Call& call, int64_t row, float* y) { call.kernels.unpack_int4(table->weights, row, y); };
  const int64_t width = x.size(1).value();
  if (const Constant* halves = x.constant()->operand_of(Cast::info); halves && is_half(halves->type().dtype)) {
    planner.other_bytes += halves->type().largest_bytes();
    return [width, table = halves->load()](const Call&, int64_t row, float* y) {
      const uint16_t* first = table.data<uint16_t>() + row * width;
      std::transform(first, first + width, y, table.dtype() == DType::f16 ? f16_to_float : bf16_to_float);
    };
  }
  const Constant* table = quantized_source(x);
  const std::shared_ptr<const Encoding> e =
      table && table->type().dtype == DType::i8 ? table->type().encoding : nullptr;
  if (!e || e->block.empty() || e->block[0] != 1) return {};
  planner.other_bytes += table->type().largest_bytes();
  return [e, width, quantized = table->load()](const Call& call, int64_t row, float* y) {
    for (int64_t done = 0; done < width; done += e->block[1]) {
      const int64_t block = (row * width + done) / e->block[1];
      call.kernels.dequantize(quantized.data<int8_t>() + row * width + done, e->block[1],
                              static_cast<float>(e->zero_points[block]), e->scales[block], y + done);
    }
  };
}

FastStep gather_step(const Node& node, const Take& op, Planner& planner) {
  const Value x = node.input();
  const auto narrow = op.axis == 0 && !planner.is_trial ? narrow_rows(x, planner) : nullptr;
  const Shape lanes{product(x.shape(), 0, op.axis), x.size(op.axis), product(x.shape(), op.axis + 1),
                    node.input(1).type().count()};
  return [=, in = narrow ? -1 : planner.read(x), at = planner.read(node.input(1)), out = node.output().id(),
          width = byte_size(x.dtype())](const Call& call) {
    const int64_t size = call(lanes[1]), inner = call(lanes[2]), count = call(lanes[3]);
    call.workers.parallel_ranges(call(lanes[0]) * count, inner, [&](int64_t k, int64_t end, Workspace&) {
      for (int64_t outer = k / count, place = k % count; k < end; ++k) {
        const int64_t position = checked_position(call.at<int64_t>(at)[place], size);
        if (narrow)
          narrow(call, position, call.at(out) + k * inner);
        else
          std::memcpy(call.at<std::byte>(out) + k * inner * width,
                      call.at<std::byte>(in) + (outer * size + position) * inner * width, inner * width);
        if (++place == count) {
          place = 0;
          ++outer;
        }
      }
    });
  };
}

// Whoever lends the memory may have the result lie over the first input, which is then not copied.
FastStep put_step(const Node& node, const Put& op, Planner& planner) {
  if (op.accumulate) return {};
  const Value x = node.input();
  const Size slice_bytes = planner.share(product(x.shape(), op.axis + 1) * byte_size(x.dtype()));
  return [slice_bytes, outer = planner.share(product(x.shape(), 0, op.axis)), extent = planner.share(x.size(op.axis)),
          count = planner.share(node.input(1).size(0)), in = planner.read(x), at = planner.read(node.input(1)),
          slices = BroadcastRuns(node.input(2), node.input(2).shape(), op.axis + 1, planner),
          out = node.output().id()](const Call& call) {
    const int64_t size = call(extent), bytes = call(slice_bytes), lanes = call(outer);
    const std::span positions(call.at<int64_t>(at), call(count));
    // Before anything is written, and again where they are used, as the result might lie over them.
    for (const int64_t position : positions) checked_position(position, size);
    auto* y = call.at<std::byte>(out);
    if (y != call.at<std::byte>(in)) std::memcpy(y, call.at<std::byte>(in), lanes * size * bytes);
    const BroadcastRuns::Sized runs = slices(call);
    for (int64_t lane = 0, run = 0; lane < lanes; ++lane)
      for (const int64_t position : positions)
        std::memcpy(y + (lane * size + checked_position(position, size)) * bytes, runs.at<std::byte>(run++), bytes);
  };
}

}  // namespace

FastStep fast_movement(const Node& node, Planner& planner) {
  if (node.output().rank() > max_axes) return {};
  if (const auto* op = node.as<Concat>()) return concat_step(node, *op, planner);
  if (const auto* op = node.as<Pad>()) return pad_step(node, *op, planner);
  if (const auto* op = node.as<Take>()) return gather_step(node, *op, planner);
  if (const auto* op = node.as<Put>()) return put_step(node, *op, planner);
  if (!node.as<Permute>() && !node.as<Slice>() && !node.as<Expand>()) return {};
  return copy(View::behind(node.output()), View::of(node.output()), planner);
}

}  // namespace ptec::inline engine
