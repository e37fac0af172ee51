// Pack and Unpack: small integers as digits of groups, and groups as a stream of bits in each lane of storage words.
#include <algorithm>

#include "elements.hpp"
#include "indices.hpp"
#include "math/parts.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon::reference::math {
namespace {

class BitStreams {
 public:
  BitStreams(kit::Node node, kit::Tensor words)
      : split_(words.shape(), node.integer("axis")),
        bytes_(words.data<std::uint8_t>()),
        word_bits_(bits_of(words.dtype())),
        group_bits_(node.integer("group_bits")) {}

  std::uint64_t load(std::int64_t lane, std::int64_t group) const {
    std::uint64_t value = 0;
    for (std::int64_t bit = 0; bit < group_bits_; ++bit) {
      const std::int64_t place = locate(lane, (group * group_bits_) + bit);
      value |= std::uint64_t{(bytes_[place / 8] >> (place % 8)) & 1U} << bit;
    }
    return value;
  }

  /// The words must start as zeros.
  void store(std::int64_t lane, std::int64_t group, std::uint64_t value) const {
    for (std::int64_t bit = 0; bit < group_bits_; ++bit) {
      const std::int64_t place = locate(lane, (group * group_bits_) + bit);
      bytes_[place / 8] |= ((value >> bit) & 1U) << (place % 8);
    }
  }

 private:
  /// Counts bits from the start of the tensor, whose words are little-endian.
  std::int64_t locate(std::int64_t lane, std::int64_t bit) const {
    return (split_.at(lane, bit / word_bits_) * word_bits_) + (bit % word_bits_);
  }

  AxisSplit split_;
  std::uint8_t* bytes_;
  std::int64_t word_bits_;
  std::int64_t group_bits_;
};

void pack(const kit::Call& call) {
  const std::int64_t radix = call.node().integer("radix");
  const std::int64_t group_size = call.node().integer("group_size");
  const AxisSplit split(call.input(0).shape(), call.node().integer("axis"));
  const auto* digits = call.input(0).data<const std::uint8_t>();
  std::fill_n(call.output().data(), call.output().byte_size(), std::byte{0});
  const BitStreams streams(call.node(), call.output());
  for (std::int64_t lane = 0; lane < split.lane_count(); ++lane) {
    for (std::int64_t first = 0; first < split.size; first += group_size) {
      std::uint64_t value = 0;
      for (std::int64_t step = std::min(first + group_size, split.size) - 1; step >= first; --step) {
        const std::int64_t digit = digits[split.at(lane, step)];
        if (digit >= radix) {
          kit::invalid("each element must be below ", radix, ", got ", digit);
        }
        value = (value * radix) + digit;
      }
      streams.store(lane, first / group_size, value);
    }
  }
}

void unpack(const kit::Call& call) {
  const std::int64_t radix = call.node().integer("radix");
  const std::int64_t group_size = call.node().integer("group_size");
  const AxisSplit split(call.output().shape(), call.node().integer("axis"));
  auto* digits = call.output().data<std::uint8_t>();
  const BitStreams streams(call.node(), call.input(0));
  for (std::int64_t lane = 0; lane < split.lane_count(); ++lane) {
    for (std::int64_t first = 0; first < split.size; first += group_size) {
      std::uint64_t value = streams.load(lane, first / group_size);
      for (std::int64_t step = first; step < first + group_size; ++step, value /= radix) {
        if (step < split.size) {
          digits[split.at(lane, step)] = static_cast<std::uint8_t>(value % radix);
        }
      }
      if (value != 0) {
        kit::invalid("a group holds more than ", group_size, " digits of radix ", radix);
      }
    }
  }
}

}  // namespace

void add_packing(kit::Registry& registry) {
  registry.kernel("Pack", pack);
  registry.kernel("Unpack", unpack);
}

}  // namespace tenon::reference::math
