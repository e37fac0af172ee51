// ArgMax, ArgMin and TopK. Each compares integers that hold an element's rank above its position.
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "base/scratch.hpp"
#include "layouts/widened.hpp"
#include "ops/rowwise/kernels.hpp"

namespace tenon::cpu {
namespace {

constexpr std::uint32_t all_ones = std::numeric_limits<std::uint32_t>::max();

/// The entry that wins is the largest.
struct Order {
  std::uint32_t rank_flip;  ///< All ones if small values win.
  std::uint32_t nan_rank;
  std::uint32_t position_flip;  ///< All ones if the first of equal values wins.

  std::uint64_t entry(float value, std::int64_t position) const {
    // The addition makes -0 equal 0.
    const auto bits = std::bit_cast<std::int32_t>(value + 0.0F);
    const std::uint32_t rank = static_cast<std::uint32_t>(bits ^ ((bits >> 31) | INT32_MIN)) ^ rank_flip;
    return std::uint64_t{std::isnan(value) ? nan_rank : rank} << 32U |
           (static_cast<std::uint32_t>(position) ^ position_flip);
  }
  std::int64_t position(std::uint64_t winner) const { return static_cast<std::uint32_t>(winner) ^ position_flip; }
};

/// The input as [outer, length, inner]. A lane is one choice of the outer and the inner position.
struct Lanes {
  Lanes(const kit::Preparation& node, bool has_channels_last) {
    const kit::Sizes shape = node.input(0).shape();
    const std::int64_t axis = node.integer("axis");
    length = shape[axis];
    if (node.input(0).count() == 0 || length > all_ones) {
      kit::unsupported("the axis is empty, or longer than 2^32");
    }
    count = node.input(0).count() / length;
    inner = has_channels_last ? 1 : kit::product(shape.subspan(axis + 1));
  }

  /// Where a lane starts in a tensor whose axis has this size.
  std::int64_t start(std::int64_t lane, std::int64_t size) const {
    return inner == 1 ? lane * size : lane / inner * size * inner + lane % inner;
  }

  std::int64_t count;
  std::int64_t length;
  std::int64_t inner;
};

std::unique_ptr<kit::Prepared> prepare_extreme(const kit::Preparation& node) {
  const Order order{node.is("ArgMax") ? 0 : all_ones, all_ones, node.flag("select_last_index") ? 0 : all_ones};
  const Lanes lanes(node, node.integer("axis") == 1 && keep_channels_last(node));
  compute_in_float32(node);
  return kit::prepared([order, lanes](const kit::Call& call) {
    const float* const input = call.input(0).data<float>();
    auto* const output = call.output().data<std::int64_t>();
    call.host().parallel_ranges(lanes.count, rows_per_thread(lanes.length),
                                [=](std::int64_t begin, std::int64_t end, int) {
                                  for (std::int64_t lane = begin; lane < end; ++lane) {
                                    const float* values = input + lanes.start(lane, lanes.length);
                                    std::uint64_t best = 0;
                                    for (std::int64_t position = 0; position < lanes.length; ++position) {
                                      best = std::max(best, order.entry(values[position * lanes.inner], position));
                                    }
                                    output[lane] = order.position(best);
                                  }
                                });
  });
}

std::unique_ptr<kit::Prepared> prepare_top(const kit::Preparation& node) {
  // NaN ranks above every number.
  const Order order = node.flag("largest") ? Order{0, all_ones, all_ones} : Order{all_ones, 0, all_ones};
  const Lanes lanes(node, false);
  if (!node.output() || !node.output(1) || !node.output().is_sized()) {
    kit::unsupported("it takes a known k, and gives both outputs");
  }
  const std::int64_t wanted = node.output().size(node.integer("axis"));
  compute_in_float32(node);
  ScratchPlan scratch;
  const auto entries = scratch.add<std::uint64_t>(lanes.length, node.host().thread_count());
  scratch.request(node);
  return kit::prepared([=](const kit::Call& call) {
    const auto rank_lanes = [&](std::int64_t begin, std::int64_t end, int worker) {
      const std::span ranking(entries.in(call, worker), lanes.length);
      for (std::int64_t lane = begin; lane < end; ++lane) {
        const float* values = call.input(0).data<float>() + lanes.start(lane, lanes.length);
        for (std::int64_t position = 0; position < lanes.length; ++position) {
          ranking[position] = order.entry(values[position * lanes.inner], position);
        }
        std::ranges::partial_sort(ranking, ranking.begin() + wanted, std::greater());
        for (std::int64_t place = 0; place < wanted; ++place) {
          const std::int64_t target = lanes.start(lane, wanted) + place * lanes.inner;
          const std::int64_t position = order.position(ranking[place]);
          call.output().data<float>()[target] = values[position * lanes.inner];
          call.output(1).data<std::int64_t>()[target] = position;
        }
      }
    };
    call.host().parallel_ranges(lanes.count, rows_per_thread(lanes.length), rank_lanes);
  });
}

}  // namespace

void add_ranking_kernels(kit::Registry& registry) {
  registry.kernel("ArgMax", {.supports = refuse_unless_float, .prepare = prepare_extreme});
  registry.kernel("ArgMin", {.supports = refuse_unless_float, .prepare = prepare_extreme});
  registry.kernel("TopK", {.supports = refuse_unless_float, .prepare = prepare_top});
}

}  // namespace tenon::cpu
