// Appending in place to carried state. The expected values come from feeding it back by hand on `reference`.
#include <functional>

#include "tests/backends/foo/foo.hpp"
#include "tests/execute/step_counts.hpp"

namespace tenon::testing {
namespace {

/// A model whose output "present" is carried to "past", as is "present2" to "past2" if it has them.
struct Decoder {
  std::string model;
  Integers first_past;
  Integers token;
  /// Any further inputs of a call.
  std::function<Values(int call)> extras = [](int) { return Values(); };
};

class Generation {
 public:
  Generation(Decoder decoder, const Config& config)
      : decoder_(std::move(decoder)),
        carry_(carry_of(decoder_.model)),
        oracle_(load(decoder_.model, without_passes())),
        context_(load(decoder_.model, config).make_context(carry_)) {
    for (const auto& [output, input] : carry_) {
      by_hand_[input] = random_tensor(DType::float32, decoder_.first_past, input.size());
    }
  }

  Context& context() { return context_; }

  /// The first call feeds the state.
  Values feeds(int call) const {
    Values feeds = decoder_.extras(call);
    feeds.emplace("x", random_tensor(DType::float32, decoder_.token, 100 + call));
    if (call == 0) {
      feeds.insert(by_hand_.begin(), by_hand_.end());
    }
    return feeds;
  }

  void run(int calls) {
    for (const int end = next_ + calls; next_ < end; ++next_) {
      CAPTURE(next_);
      Values fed = feeds(next_);
      const Values actual = context_.run(fed);
      // The oracle comes second, and so would also show a write to what was fed.
      fed.insert(by_hand_.begin(), by_hand_.end());
      const Values expected = oracle_.run(fed);
      for (const auto& [name, value] : actual) {
        REQUIRE(difference(value, expected.at(name), Tolerance{1e-4, 1e-4}) == "");
      }
      for (const auto& [output, input] : carry_) {
        by_hand_[input] = expected.at(output);
      }
    }
    check_state();
  }

  void check_state() const {
    for (const auto& [input, value] : by_hand_) {
      REQUIRE(difference(context_.carried(input), value) == "");
    }
  }

 private:
  static Carry carry_of(const std::string& model) {
    return model.find("past2") == std::string::npos ? Carry{{"present", "past"}}
                                                    : Carry{{"present", "past"}, {"present2", "past2"}};
  }
  static Config without_passes() {
    Config config = config_for();
    config.disabled_passes = {"all"};
    return config;
  }

  Decoder decoder_;
  Carry carry_;
  Program oracle_;
  Context context_;
  Values by_hand_;
  int next_ = 0;
};

Config on_cpu() { return config_for({"cpu-onednn", "reference"}); }
Config on_foo() { return foo_config({{"latency_us", "10"}}); }

/// `nodes` make "present" and "y" from "past" and "x", which are [2, 2, tokens, 4].
Decoder growing(const std::string& nodes, const std::string& more_inputs = "", const std::string& more_outputs = "") {
  return {"g (float[b, 2, t, 4] x, float[b, 2, p, 4] past" + more_inputs + ") => (float[] y, float[] present" +
              more_outputs + ") {" + nodes + "}",
          {2, 2, 3, 4},
          {2, 2, 1, 4}};
}

Decoder two_growing(const std::string& nodes) {
  return growing(nodes, ", float[b, 2, q, 4] past2", ", float[] present2");
}

/// The branch that appends is taken on two calls in three, and the other passes the cache through.
Decoder branching(const std::string& after = "y = Relu(x)") {
  Decoder decoder = growing(R"(present = If(appends) <
    then_branch = t() => (a) { j = Concat<axis = 2>(past, x) a = Identity(j) },
    else_branch = e() => (c) { c = Identity(past) }>)" +
                                after,
                            ", bool appends");
  decoder.extras = [](int call) { return Values{{"appends", tensor(call % 3 != 2 ? "bool {1}" : "bool {0}")}}; };
  return decoder;
}

/// Each sample has its own write index, and the updates of successive calls overlap.
Decoder scattering(const std::string& mode) {
  const std::int64_t limit = mode == "linear" ? 6 : 50;
  return {
      R"(g (float[2, 2, 3, 4] x, float[2, 2, 8, 4] past, int64[2] at) => (float[] y, float[] present) {
            present = TensorScatter<mode = ")" +
          mode + R"(">(past, x, at) z = Relu(present) y = Softmax(z) })",
      {2, 2, 8, 4},
      {2, 2, 3, 4},
      [limit](int call) { return Values{{"at", Tensor::from<std::int64_t>({2}, {call % limit, 2 * call % limit})}}; }};
}

/// The past is copied only when it moves to a larger capacity, which is half as large again each time.
void check_appends_in_place(const Decoder& decoder, const Config& config, int appends_per_three_calls = 3) {
  CAPTURE(decoder.model);
  Generation(decoder, config).run(8);
  Generation generation(decoder, config);
  generation.run(6);
  constexpr int calls = 300;
  {
    const StepCounts counts;
    for (int call = 6; call < 6 + calls; ++call) {
      generation.context().run(generation.feeds(call));
    }
    CHECK(counts.pasts_copied <= 4);
    CHECK(counts.appends_in_place + counts.pasts_copied == calls / 3 * appends_per_three_calls);
    CHECK(counts.plans <= 6);
  }
}

TEST_CASE("a token costs no copy of the past and no new plan") {
  for (const Config& config : {on_cpu(), on_foo()}) {
    CAPTURE(config.backends.front());
    check_appends_in_place(growing("present = Concat<axis = 2>(past, x) y = Relu(x)"), config);
    check_appends_in_place(growing("j = Concat<axis = 2>(past, x, x) present = Identity(j) y = Relu(x)"), config);
    check_appends_in_place(branching(), config, 2);
    check_appends_in_place(scattering("linear"), config);
  }
  check_appends_in_place(scattering("circular"), on_cpu());
}

TEST_CASE("the answers stay right as the capacity grows, along any axis") {
  for (const Config& config : {on_cpu(), on_foo()}) {
    for (const int axis : {0, 1, 2}) {
      CAPTURE(config.backends.front());
      CAPTURE(axis);
      Integers token{2, 2, 3};
      Integers past = token;
      token[axis] = 23;
      past[axis] = 0;
      Generation({fmt::format("g (float[a, b, c] x, float[d, e, f] past) => (float[] y, float[] present) {{"
                              "present = Concat<axis = {}>(past, x) y = Mul(present, present) }}",
                              axis),
                  past, token},
                 config)
          .run(18);
    }
  }
}

TEST_CASE("readers that take spare capacity need no dense copy, and the others get one") {
  const std::vector<std::pair<const char*, int>> rows{
      {"k = Transpose<perm = [0, 1, 3, 2]>(present) s = MatMul(x, k) y = MatMul(s, present)", 0},
      {"y = Concat<axis = 3>(present, present)", 0},
      {"y = ReduceL1(present)", 1},
      {"a = Flatten(present) c = Hardmax(present) d = Flatten(c) y = Add(a, d)", 1},
  };
  for (const auto& [nodes, copies] : rows) {
    Generation generation(growing(std::string("present = Concat<axis = 2>(past, x) ") + nodes), on_cpu());
    generation.run(8);
    const StepCounts counts;
    generation.context().run(generation.feeds(8));
    CHECK_MESSAGE(counts.large_copies == copies, std::string(nodes));
    CHECK(counts.appends_in_place == 1);
  }
}

TEST_CASE("a past that something else still needs is not overwritten") {
  const std::vector<Decoder> decoders{
      // Two appends to one past, whose results then change places.
      two_growing(
          "n = Neg(x) present2 = Concat<axis = 2>(past, x) present = Concat<axis = 2>(past, n) y = Relu(past2)"),
      two_growing("present2 = Concat<axis = 2>(past, x) present = Identity(past2) y = Relu(x)"),
      two_growing("present = Concat<axis = 2>(past, x) present2 = Identity(past) y = Relu(past2)"),
      two_growing("present = Concat<axis = 2>(past, x) present2 = Concat<axis = 2>(past, x) y = Relu(past2)"),
      // It is also returned, read by the core, or read in a later segment.
      growing("present = Concat<axis = 2>(past, x) y = Identity(present)"),
      growing("present = Concat<axis = 2>(past, x) y = Concat<axis = 2>(past, x)"),
      growing("present = Concat<axis = 2>(past, x) y = Flatten(past)"),
      growing("present = Concat<axis = 2>(past, x) s = SequenceConstruct(present, past) y = ConcatFromSequence<axis = "
              "2>(s)"),
      growing("present = Concat<axis = 2>(past, x) n = NonZero(x) y = Relu(past)"),
      growing("j = Concat<axis = 2>(past, x) n = NonZero(j) present = Identity(j) y = Neg(n)"),
      branching("y = Relu(past)"),
      branching("y = Relu(present)"),
      growing("two = Constant<value = int64 {2}>() present, y = Loop(two, , x) <body = l(i, c, v) => (c, w, r) {"
              "w = Concat<axis = 2>(past, x) r = Identity(past) }>"),
  };
  for (const Config& config : {on_cpu(), on_foo()}) {
    for (const Decoder& decoder : decoders) {
      CAPTURE(config.backends.front());
      CAPTURE(decoder.model);
      Generation(decoder, config).run(7);
    }
  }
}

TEST_CASE("a static cache that is read after the scatter keeps its old elements") {
  for (const std::string nodes : {"y = Sub(present, past)", "n = NonZero(x) y = Relu(past)", "y = Identity(past)",
                                  "f = Flatten(past) y = Relu(f)"}) {
    for (const Config& config : {on_cpu(), on_foo()}) {
      CAPTURE(nodes);
      Decoder decoder = scattering("linear");
      decoder.model.replace(decoder.model.find("z = "), std::string::npos, nodes + "}");
      Generation(decoder, config).run(4);
    }
  }
}

TEST_CASE("a call that fails at any step leaves the state as it was") {
  const std::vector<std::pair<Decoder, Config>> rows{
      {growing("present = Concat<axis = 2>(past, x) y = Relu(present)"), on_cpu()},
      {growing("present = Concat<axis = 2>(past, x) y = Relu(present)"), on_foo()},
      {branching(), on_cpu()},
      {scattering("linear"), on_cpu()},
      {scattering("circular"), on_cpu()},
      {scattering("linear"), on_foo()},
  };
  for (const auto& [decoder, config] : rows) {
    CAPTURE(config.backends.front());
    CAPTURE(decoder.model);
    Generation generation(decoder, config);
    generation.run(1);
    const auto count_steps = [&](int call) {
      Generation twin(decoder, config);
      twin.run(call);
      int steps = 0;
      const auto observer = observe({.on_step = [&](const StepEvent&) { ++steps; }});
      twin.context().run(twin.feeds(call));
      return steps;
    };
    for (int call = 1; call < 8; ++call) {
      const int steps = count_steps(call);
      for (int failing = 0; failing < steps; ++failing) {
        // The same inputs with other elements, so that what the failed call wrote would show.
        Values feeds = generation.feeds(call);
        feeds["x"] = random_tensor(DType::float32, decoder.token, 7);
        int left = failing;
        {
          const auto observer = observe({.on_step = [&](const StepEvent&) {
            if (left-- == 0) {
              failed("planted");
            }
          }});
          CHECK_ERROR("planted", generation.context().run(feeds));
        }
        generation.check_state();
      }
      generation.run(1);
    }
  }
}

TEST_CASE("a write index that is out of range in a later sample or layer leaves the cache") {
  Decoder decoder = scattering("linear");
  decoder.model = R"(g (float[2, 2, 3, 4] x, float[2, 2, 8, 4] past, float[2, 2, 8, 4] past2, int64[2] at, int64[2] at2)
      => (float[] present, float[] present2) { present = TensorScatter(past, x, at) present2 = TensorScatter(past2, x, at2) })";
  decoder.extras = [](int) { return Values{{"at", tensor("int64[2] {1, 4}")}, {"at2", tensor("int64[2] {0, 5}")}}; };
  for (const Config& config : {on_cpu(), on_foo()}) {
    Generation generation(decoder, config);
    generation.run(2);
    for (const char* input : {"at", "at2"}) {
      Values feeds = generation.feeds(9);
      feeds[input] = tensor("int64[2] {2, 6}");
      CHECK_ERROR("write index 6 is out of range", generation.context().run(feeds));
      generation.check_state();
    }
    generation.run(1);
  }
}

TEST_CASE("a monitor sees a cache without its spare capacity") {
  Generation generation(growing("present = Concat<axis = 2>(past, x) y = Relu(x)"), on_cpu());
  generation.run(3);
  const Value before = generation.context().carried("past");
  std::vector<Value> seen;
  const auto observer = observe({.on_step =
                                     [&](const StepEvent& event) {
                                       if (event.op == "Concat") {
                                         seen = {event.inputs[0], event.outputs[0]};
                                       }
                                     },
                                 .values = ObservedValues::all});
  generation.context().run(generation.feeds(3));
  REQUIRE(seen.size() == 2);
  CHECK(difference(seen[0], before) == "");
  CHECK(difference(seen[1], generation.context().carried("past")) == "");
}

TEST_CASE("an outgrown cache is freed") {
  const Runtime runtime(on_cpu());
  const MemoryBudget& budget = RuntimeAccess::platform(runtime).budget;
  Context context = runtime
                        .load_bytes(model_bytes("g (float[2, t] x, float[2, p] past) => (float[] present) {"
                                                "present = Concat<axis = 1>(past, x) }"))
                        .make_context({{"present", "past"}});
  const Tensor x(DType::float32, {2, 1000});
  context.run({{"x", x}, {"past", x}});
  for (std::size_t calls = 3; calls < 100; ++calls) {
    context.run({{"x", x}});
    REQUIRE(budget.held() <= calls * x.byte_size() * 7 / 4);
  }
}

}  // namespace
}  // namespace tenon::testing
