// Rotates the input of a language model's head, whose few huge channels would take the precision of all the others. A
// table that is tied to the head is stored rotated too, and its rows are turned back as they are looked up.
#include <algorithm>
#include <numeric>

#include "quant/calibrate.h"
#include "quant/technique.h"

namespace ptec::inline quant {
namespace {

class Rotation : public Technique {
 public:
  explicit Rotation(const LayerInputs& inputs) : head_(inputs.language_head()) {}

  void rescale(const LayerToQuantize& layer, ChannelScaling& scaling) override {
    if (!head_ || weight_of(layer.node) != weight_of(*head_)) return;
    // A calibrated range is that of the input as it was.
    const auto planned = layer.assignment.layers.find(head_->id());
    const Precision& of_head = planned == layer.assignment.layers.end() ? layer.precision : planned->second;
    if (of_head.activations == Precision::calibrated) return;
    const int64_t size = std::gcd(weight_of(*head_).size(1).value(), most_channels);
    if (size >= fewest_channels) scaling.mixed_channels = size;
  }

 private:
  // That are mixed with one another. The rotation takes this many multiply-adds for each channel.
  static constexpr int64_t fewest_channels = 16, most_channels = 64;

  const Node* head_;
};

}  // namespace

const TechniqueInfo techniques::rotation{.name = "rotation", .make = make_technique<Rotation>};

}  // namespace ptec::inline quant
