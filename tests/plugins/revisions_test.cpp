// A kernel that was written for revision 1 of a form gets every node that it can run correctly, and no other.
#include "tenon/kit/registry.hpp"
#include "tests/loader/relay.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

void fill_first_revisions(kit::Registry& registry) {
  registry.backend();
  for (const char* op : {"BitShift", "Cast", "CausalConvWithState", "Concat", "DynamicQuantizeLinear", "GatherND",
                         "Gemm", "MeanVarianceNormalization", "Mod", "Resize", "ScatterND", "SpaceToDepth"}) {
    registry.kernel(op, [](const kit::Call& /*call*/) {});
  }
}

TEST_CASE("a node goes to an older kernel unless it needs a later revision") {
  struct Row {
    std::string nodes;
    std::vector<const char*> inputs;
    bool is_offered;
  };
  const char* floats = "float[1, 1, 2, 2] {1}";
  const std::string corners = R"(Resize<coordinate_transformation_mode = "align_corners">(x, "", )";
  const auto scaled = [](const std::string& scale) { return "s = Constant<value = float[1] {" + scale + "}>() y = "; };
  const Runtime runtime(config_for({relay(kit::plugin<fill_first_revisions>("old", nullptr, nullptr)), "reference"}));
  for (const Row& row : std::vector<Row>{
           {"y = Mod(a, a)", {"int32[2] {1}"}, true},
           {"y = Mod<fmod = 1>(a, a)", {floats}, true},
           {"y = Mod(a, a)", {floats}, false},
           {R"(y = BitShift<direction = "LEFT">(a, a))", {"uint8[2] {1}"}, true},
           {R"(y = BitShift<direction = "LEFT">(a, a))", {"int8[2] {1}"}, false},
           {"y = Cast<to = 10>(x)", {floats}, true},
           {"y = Cast<to = 27>(x)", {floats}, false},
           {"y = SpaceToDepth<blocksize = 2>(x)", {floats}, true},
           {R"(y = SpaceToDepth<blocksize = 2, mode = "CRD">(x))", {floats}, false},
           {"y = GatherND(x, i)", {floats, "int64[1] {0}"}, true},
           {"y = GatherND(x, i)", {floats, "int32[1] {0}"}, false},
           {"y = ScatterND(x, i, u)", {"float[2] {1}", "int64[1] {0}", "float {1}"}, true},
           {R"(y = ScatterND<reduction = "mean">(x, i, u))", {"float[2] {1}", "int64[1] {0}", "float {1}"}, false},
           {"y = MeanVarianceNormalization(x)", {floats}, true},
           {"y = MeanVarianceNormalization<epsilon = 0.5>(x)", {floats}, false},
           {"y = CausalConvWithState(x, x)", {"float[1, 1, 2] {1}"}, true},
           {"y = CausalConvWithState<dilation = 2>(x, x)", {"float[1, 1, 2] {1}"}, false},
           {"y = Concat<axis = 0>(a, b)", {"float[0, 2] {}", "float[1, 2] {1}"}, true},
           {R"(rows = Loop(trips, "") <body = each (int64 i, bool go) => (bool again, int64[?] row) {
                 again = Identity(go)
                 row = Range(i, i, i)
               }>
               y = Concat<axis = 0>(rows, b))",
            {"int64 {0}", "int64[1, 2] {1}"},
            false},
           {"y, scale, zero = DynamicQuantizeLinear(x)", {floats}, false},
           {"y = Gemm(a, b)", {floats, "float[2, 3] {1}"}, true},
           {scaled("0.5") + R"(Resize(x, "", s))", {"float[7] {1}"}, true},
           {scaled("0.5") + corners + "s)", {"float[6] {1}"}, true},
           {scaled("0.5") + corners + "s)", {"float[7] {1}"}, false},
           {"y = " + corners + R"("", sizes))", {"float[7] {1}", "int64[1] {3}"}, true},
       }) {
    CAPTURE(row.nodes);
    std::vector<FreeValue> types;
    std::vector<Value> inputs;
    for (const std::string_view text : row.inputs) {
      types.push_back({std::string(text.substr(0, text.find(" {")))});
      inputs.emplace_back(tensor(std::string(text)));
    }
    const Program program = runtime.load_bytes(model_around(row.nodes, types));
    CHECK_EQ(steps_of(program, inputs, true).find("@old") != std::string::npos, row.is_offered);
  }
}

}  // namespace
}  // namespace tenon::testing
