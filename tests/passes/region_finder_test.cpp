// The largest convex regions of the nodes that a backend accepts.
#include "core/passes/region_finder.hpp"

#include <random>

#include "core/ops/definition.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// Node k makes value k + 2. Value 0 is an input, and value 1 a constant.
class Sketch {
 public:
  Sketch() {
    graph_.add_value();
    graph_.add_value({}, ValueType::of(Constant::from_integers(DType::int64, {0}, {})));
  }

  /// The kinds are a (accepted), r (refused), v (a view) and o (open, so it cannot move).
  void add(char kind, std::vector<ValueId> inputs) {
    Node& node = graph_.nodes.emplace_back(Node{.inputs = std::move(inputs), .outputs = {graph_.add_value()}});
    node.definition = &definition_;
    node.is_open = kind == 'o';
    memberships_.push_back(kind == 'a'   ? Membership::accepted
                           : kind == 'v' ? Membership::optional
                                         : Membership::refused);
  }

  const std::vector<Node>& nodes() const { return graph_.nodes; }

  std::vector<Stage> stages() const {
    std::vector<const Node*> list;
    std::ranges::transform(graph_.nodes, std::back_inserter(list), [](const Node& node) { return &node; });
    return find_regions(graph_, list, memberships_, Movable(graph_));
  }

 private:
  Definition definition_;
  Graph graph_;
  std::vector<Membership> memberships_;
};

/// As in "1 [0 2]", where brackets hold a region.
std::string regions_of(const std::vector<std::pair<char, std::vector<ValueId>>>& nodes) {
  Sketch sketch;
  for (const auto& [kind, inputs] : nodes) {
    sketch.add(kind, inputs);
  }
  std::string text;
  for (const Stage& stage : sketch.stages()) {
    std::string numbers;
    for (const std::size_t number : stage.nodes) {
      numbers += (numbers.empty() ? "" : " ") + std::to_string(number);
    }
    text += (text.empty() ? "" : " ") + (stage.is_region ? "[" + numbers + "]" : numbers);
  }
  return text;
}

TEST_CASE("a refused node cuts a region only if it lies on a path between members") {
  CHECK(regions_of({{'a', {0}}, {'r', {0}}, {'a', {2, 3}}}) == "1 [0 2]");
  CHECK(regions_of({{'a', {0}}, {'o', {2}}, {'a', {2}}}) == "[0 2] 1");
  CHECK(regions_of({{'a', {0}}, {'r', {2}}, {'a', {2, 3}}}) == "[0] 1 [2]");
}

TEST_CASE("a view joins a region only beside a member") {
  CHECK(regions_of({{'v', {0}}, {'a', {2}}, {'v', {3}}}) == "[0 1 2]");
  CHECK(regions_of({{'a', {0}}, {'r', {0}}, {'v', {3}}, {'r', {4}}, {'a', {5}}}) == "1 2 3 [0 4]");
}

TEST_CASE("what follows from constants joins the region that reads it") {
  CHECK(regions_of({{'a', {1}}, {'a', {0}}, {'r', {3}}, {'a', {4, 2}}}) == "[1] 2 [0 3]");
}

TEST_CASE("nodes that cannot move keep their order") {
  CHECK(regions_of({{'a', {0}}, {'o', {2}}, {'o', {0}}}) == "[0] 1 2");
}

TEST_CASE("the regions of random graphs run in order, and no two could be joined") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    Sketch sketch;
    std::string kinds;
    for (ValueId made = 2; made < 22; ++made) {
      kinds += "aaarv"[random() % 5];
      sketch.add(kinds.back(), {random() % made, random() % made});
    }
    // By value: how many regions the longest path to it passes through.
    std::vector<int> depths(22, -1);
    depths[0] = depths[1] = 0;
    std::vector<const Stage*> makers(22);
    int region_count = 0;
    const std::vector<Stage> stages = sketch.stages();
    for (const Stage& stage : stages) {
      region_count += stage.is_region ? 1 : 0;
      for (const std::size_t number : stage.nodes) {
        REQUIRE(kinds[number] != (stage.is_region ? 'r' : 'a'));
        makers[number + 2] = &stage;
        for (const ValueId input : sketch.nodes()[number].inputs) {
          REQUIRE(depths[input] >= 0);
          const bool enters = stage.is_region && (makers[input] == nullptr || !makers[input]->is_region);
          depths[number + 2] = std::max(depths[number + 2], depths[input] + (enters ? 1 : 0));
        }
      }
    }
    REQUIRE(std::ranges::min(depths) == 0);
    REQUIRE(std::ranges::max(depths) == region_count);
  }
}

TEST_CASE("a long graph of many regions takes linear time") {
  constexpr std::size_t count = 20000;
  Sketch sketch;
  for (ValueId node = 0; node < count; ++node) {
    sketch.add(node % 2 == 0 ? 'a' : 'r', {0, node + 1});
  }
  CHECK(sketch.stages().size() == count);
}

}  // namespace
}  // namespace tenon::testing
