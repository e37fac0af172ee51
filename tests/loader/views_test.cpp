// What a plugin reads of a node and of the host.
#include "core/loader/views.hpp"

#include <doctest/doctest.h>

#include "core/loader/host.hpp"
#include "tenon/kit/node.hpp"
#include "tests/support/errors.hpp"

namespace tenon {
namespace {

const Dim batch(Symbol{.id = 0, .name = "batch", .range = {1, 8}});

TEST_CASE("known facts read as attributes, and unknown ones hide them") {
  const Node node{.op = "Any",
                  .attributes = {{"alpha", 0.5F},
                                 {"axis", -1},
                                 {"names", std::vector<std::string>{"a", "bc"}},
                                 {"pads", Integers{0, 0}},
                                 {"value", Constant::from_integers(DType::int32, {2}, Integers{7, 8})}}};
  const NodeView view(node, std::vector<Fact>{{"axis", {3}, false}, {"pads", {batch, 1}}, {"window", {2, 5}}}, {}, {},
                      nullptr);
  const kit::Node read(&view);
  CHECK(read.real("alpha") == 0.5F);
  CHECK(read.integer("axis") == 3);
  CHECK(read.integers("window")[1] == 5);
  CHECK(read.texts("names").at(1) == "bc");
  CHECK(read.tensor("value").data<std::int32_t>()[1] == 8);
  CHECK_FALSE(read.has("pads"));
  CHECK(view.api->attribute_at(&view, 4) != nullptr);
  CHECK(view.api->attribute_at(&view, 5) == nullptr);
}

TEST_CASE("symbolic sizes read as unknown, but can be compared and bounded") {
  const TensorView x(ValueType::tensor(DType::float32, Shape{batch, batch * 2, 3}), 0);
  const TensorView y(ValueType::tensor(DType::float32, Shape{batch + batch}), 1, true);
  const TensorView unranked(ValueType::tensor(DType::int8, std::nullopt), 2);
  const Node node;
  const NodeView view(node, {}, {&x, nullptr, &unranked}, {&y}, nullptr);
  const kit::Node read(&view);
  CHECK(read.input(0).size(0) == TENON_UNKNOWN);
  CHECK(read.input(0).size(2) == 3);
  CHECK_FALSE(read.input(1));
  CHECK(read.input(2).rank() == TENON_UNKNOWN);
  CHECK(read.output().is_result());
  CHECK(read.same_size(read.input(0), 1, read.output(), 0));
  CHECK_FALSE(read.same_size(read.input(0), 0, read.output(), 0));
  CHECK(view.api->dim(&view, &x, 3) == nullptr);
  CHECK(view.api->constant_unaligned(&view, &x) == nullptr);
  CHECK_ERROR("an operand must be a constant", read.constant<float>(read.input(0)));

  Interval range;
  view.api->dim_bounds(view.api->dim(&view, &y, 0), &range.low, &range.high);
  CHECK((range == Interval{2, 16}));
}

TEST_CASE("the host lends its extensions by name and version, and its pool with the kit's exceptions") {
  static constexpr int table = 0;
  const Host host(2, LogLevel::off, {{"test.extension", 2, &table}});
  CHECK(host.extension(&host, "test.extension", 2) == &table);
  CHECK(host.extension(&host, "test.extension", 1) == nullptr);
  CHECK_ERROR("turn 5", kit::Host(&host).parallel_for(9, [](std::int64_t turn, int) {
    if (turn == 5) {
      kit::invalid("turn ", turn);
    }
  }));
  CHECK_ERROR("the number of threads must be from 0 to 4096, got -1", Host(-1, LogLevel::off));
}

}  // namespace
}  // namespace tenon
