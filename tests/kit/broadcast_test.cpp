// The kit's walk over operands that broadcast.
#include "tenon/kit/broadcast.hpp"

#include <doctest/doctest.h>

namespace tenon::kit {
namespace {

using Integers = std::vector<std::int64_t>;

Integers walked(const Broadcast<1>& walk, std::int64_t begin, std::int64_t end) {
  Integers offsets;
  walk.for_each_run(begin, end, [&](std::int64_t position, const auto& first, std::int64_t length) {
    CHECK(position == begin + std::ssize(offsets));
    for (std::int64_t step = 0; step < length; ++step) {
      offsets.push_back(first[0] + (step * walk.step(0)));
    }
  });
  return offsets;
}

TEST_CASE("any range of a walk gives NumPy's offsets") {
  struct Row {
    Integers result;
    Integers operand;
    std::size_t axes;
    Integers offsets;
  };
  for (const Row& row : std::vector<Row>{
           {{}, {}, 1, {0}},
           {{2, 0}, {2, 1}, 1, {}},
           {{2, 1, 3}, {2, 1, 3}, 1, {0, 1, 2, 3, 4, 5}},
           {{2, 2, 2}, {2}, 2, {0, 1, 0, 1, 0, 1, 0, 1}},
           {{2, 2, 2}, {2, 1}, 3, {0, 0, 1, 1, 0, 0, 1, 1}},
           {{2, 3, 2}, {2, 1, 2}, 3, {0, 1, 0, 1, 0, 1, 2, 3, 2, 3, 2, 3}},
       }) {
    const Broadcast<1> walk(row.result, {row.operand});
    CHECK(walk.axes().size() == row.axes);
    REQUIRE(walk.count() == std::ssize(row.offsets));
    for (std::int64_t begin = 0; begin < walk.count(); ++begin) {
      CHECK(walk.offsets(begin)[0] == row.offsets[begin]);
      for (std::int64_t end = begin; end <= walk.count(); ++end) {
        CHECK(walked(walk, begin, end) == Integers(row.offsets.begin() + begin, row.offsets.begin() + end));
      }
    }
  }
}

}  // namespace
}  // namespace tenon::kit
