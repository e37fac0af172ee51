// Calls that an optional backend fails, and the next backends finish.
#include "tests/isolation/workers.hpp"

namespace tenon::testing {
namespace {

const std::string takeover = "the next backends take over from the optional backend";

TEST_CASE("an optional backend's crash is finished by the next backends, with one warning") {
  Warnings warnings;
  const Runtime runtime(warnings.of(isolating("unruly", {{"optional", "true"}})));
  const Program program = runtime.load_bytes(model_bytes(two_regions));
  CHECK_ERROR("it was told to fail", is_right(program, ORDER_FAIL));
  CHECK(is_right(program, ORDER_SEGFAULT));
  // It is tried again after a rest.
  CHECK(comes_true([&] { return error_of([&] { is_right(program, ORDER_FAIL); }) != no_error; }));
  const Tensor order = Tensor::from<float>({1}, {ORDER_ABORT});
  CHECK(difference(relu(Array(order, Device(runtime))).read(), order) == "");
  CHECK(warnings.count() == 1);
  CHECK(warnings.count("crashed with SIGSEGV in node \"obeys\"") == 1);
}

TEST_CASE("an optional backend that crashes before any run is replaced too") {
  for (const char* step : {"start", "supports", "create"}) {
    Warnings warnings;
    CHECK(is_right(load(two_regions, warnings.of(isolating("unruly", {{"optional", "true"}, {"crash_in", step}})))));
    CHECK(warnings.count() == 1);
    CHECK(warnings.count("SIGSEGV") == 1);
  }
}

TEST_CASE("two optional backends that crash on one call hand it on, and never back") {
  Config config = isolating("unruly", {{"optional", "true"}});
  config.backends = config.isolate = {"unruly", "cramped"};
  config.backends.emplace_back("reference");
  config.backend_settings["cramped"] = {{"optional", "true"}, {"capacity", "4096"}};
  CHECK(is_right(load(two_regions, config), ORDER_SEGFAULT));
}

TEST_CASE("with no backend to take over, the crash is the error") {
  Config config = isolating("unruly", {{"optional", "true"}});
  config.backends.pop_back();
  const Program program = load("g (float[n] x) => (y) { y = Relu(x) }", config);
  CHECK_ERROR("SIGSEGV", run(program, {Tensor::from<float>({1}, {ORDER_SEGFAULT})}));
  CHECK(difference(run(program, {tensor("float[1] {-1}")}).at(0), tensor("float[1] {0}")) == "");
}

TEST_CASE("an operator's state is not started afresh on behalf of an optional backend") {
  Context context =
      load("g (float x) => (y, z) { y = Relu(x)  z = c.Count(y) }", isolating("unruly", {{"optional", "true"}}))
          .make_context();
  context.run({{"x", tensor("float {0}")}});
  CHECK_ERROR("its state was lost", context.run({{"x", Tensor::from<float>({}, {ORDER_SEGFAULT})}}));
}

TEST_CASE("an optional device that is full is replaced, isolated or not") {
  struct Case {
    const char* capacity;
    int order;
    std::int64_t length;
    const char* reason;
  };
  for (const auto config_of : {in_process, isolating}) {
    for (const auto& [capacity, order, length, reason] : {Case{"4096", 1, 5000, "there is no room"},
                                                          {"4096", ORDER_OUT_OF_MEMORY, 3, "Out of memory"},
                                                          {"0", 1, 3, "ERROR_OUT_OF_MEMORY"}}) {
      Settings settings{{"capacity", capacity}};
      CHECK_ERROR(reason, is_right(load(two_regions, config_of("cramped", settings)), order, length));
      settings["optional"] = "true";
      Warnings warnings;
      const Program program = load(two_regions, warnings.of(config_of("cramped", settings)));
      for (int turn = 0; turn < 3; ++turn) {
        CHECK(is_right(program, order, length));
      }
      CHECK(warnings.count() == 1);
      CHECK(warnings.count(takeover) == 1);
    }
  }
}

TEST_CASE("state survives a device's filling up, and no operator runs twice on it") {
  Config config = in_process("cramped", {{"capacity", "4096"}, {"optional", "true"}});
  config.plugins = {build_tree() / "tests/compatibility/liboperators_released.so"};
  const char* model = R"(g (float[n] past, float[m] x) => (present, count) {
    count = c.Count(x)  marked = NonZero(x)  joined = Concat <axis = 0> (past, x)  present = Neg(joined) })";
  Context context = load(model, config).make_context({{"present", "past"}});
  context.run({{"past", tensor("float[1] {1}")}, {"x", tensor("float[1] {1}")}});
  CHECK(difference(context.run({{"x", tensor("float[4998] {-1}")}}).at("count"), tensor("int64 {2}")) == "");
  CHECK(difference(context.carried("past"), tensor("float[5000] {1}")) == "");
}

}  // namespace
}  // namespace tenon::testing
