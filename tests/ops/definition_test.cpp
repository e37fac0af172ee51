// Signatures, and the registry of definitions.
#include <doctest/doctest.h>

#include "core/ops/registry.hpp"
#include "tests/support/errors.hpp"

namespace tenon {

TEST_CASE("a signature gives each operand its marks, kind and types") {
  const Signature signature = Signature::parse(
      "x&: T, axes?!: int32|int64, rest...?: value<any> -> y: seq<T>, mask?: bool where T: float|int8");
  CHECK(signature.input(0)->is_mutated);
  CHECK_EQ(signature.input(0)->types.to_string(), "float|int8");
  CHECK((signature.input(1)->is_optional && signature.input(1)->is_read_by_rule));
  CHECK_EQ(signature.input(1)->types.to_string(), "int32|int64");
  CHECK_FALSE(signature.input(1)->types.only());
  CHECK_EQ(signature.input(7)->name, "rest");
  CHECK((signature.input(7)->is_optional && signature.input(7)->holds == Operand::Holds::anything));
  CHECK((signature.output(0)->variable == "T" && signature.output(0)->holds == Operand::Holds::sequence));
  CHECK((signature.output(1)->types.only() == DType::boolean));
  CHECK((signature.output(2) == nullptr));
  CHECK(Signature::parse("-> y: signed|unsigned|float").inputs.empty());
  CHECK_EQ(Signature::parse("-> y: signed|unsigned|float").output(0)->types.to_string(), "number");
}

TEST_CASE("a faulty signature is refused with the place") {
  const std::pair<const char*, const char*> rows[] = {
      {"", "expected an operand's name, at the end"},
      {"x float -> y: float", R"(expected ":", at "float -> y: float")"},
      {"x: float", R"(expected "->", at the end)"},
      {"x: flaot -> y: float", R"("flaot" is neither a type nor a variable)"},
      {"x: T -> y: T where T: float|long", R"(expected an element type or a class, at "long")"},
      {"x...: any, z: any -> y: any", "only the last operand may be variadic"},
      {"x: seq<any -> y: any", R"(expected ">")"},
      {"x: any -> y!: any", R"(expected ":", at "!: any")"},
      {"x: any -> y: any z", R"(at "z")"},
  };
  for (const auto& row : rows) {
    CHECK_ERROR(row.second, Signature::parse(row.first));
  }
}

TEST_CASE("the registry finds the newest definition that an opset has") {
  OpRegistry registry;
  registry.define_in("example", "Relu", "x: any -> y: any", 5);
  registry.define_in("example", "Relu", "x&: any -> y: any", 2);
  CHECK((registry.find("example", "Relu", 1) == nullptr));
  CHECK((registry.find("other", "Relu") == nullptr));
  CHECK_EQ(registry.find("example", "Relu", 4)->since_version, 2);
  CHECK_EQ(registry.find("example", "Relu", 5)->since_version, 5);
  CHECK_EQ(registry.find("example", "Relu")->since_version, 5);
  CHECK(registry.find("example", "Relu", 2)->has_effects());
  CHECK(registry.find("", "Relu")->is_pure());
}

}  // namespace tenon
