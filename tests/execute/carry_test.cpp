// Outputs that a Context carries to its next call.
#include "tenon/cancellation.hpp"
#include "tests/backends/foo/foo.hpp"

namespace tenon::testing {
namespace {

constexpr const char* running_sum = R"(g (float[2] x, float[2] total) => (float[2] y, float[2] next) {
  next = Add(total, x) y = Mul(next, next)
})";

std::string carried_text(const Context& context, const char* input) { return to_text(context.carried(input)); }

TEST_CASE("a carried output is the next call's input, and is not returned") {
  Context context = load(running_sum).make_context({{"next", "total"}});
  const Tensor x = tensor("float[2] {1, 2}");
  const Values first = context.run({{"x", x}, {"total", tensor("float[2] {10, 20}")}});
  CHECK(first.size() == 1);
  CHECK(difference(first.at("y"), tensor("float[2] {121, 484}")) == "");
  CHECK(difference(context.run({{"x", x}}).at("y"), tensor("float[2] {144, 576}")) == "");

  SUBCASE("feeding it starts it afresh") {
    context.run({{"x", x}, {"total", tensor("float[2] {0}")}});
    CHECK(difference(context.run({{"x", x}}).at("y"), tensor("float[2] {4, 16}")) == "");
  }
  SUBCASE("reset clears it") {
    context.reset();
    CHECK(context.carried().empty());
    CHECK(context.carried("total").is_nothing());
    CHECK_ERROR(R"(input "total" is carried from output "next", but has no value yet)", context.run({{"x", x}}));
  }
  SUBCASE("trimming keeps it") {
    trim_memory(context);
    CHECK(difference(context.run({{"x", x}}).at("y"), tensor("float[2] {169, 676}")) == "");
  }
  SUBCASE("what is read is a copy, and brings another Context to the same state") {
    Values feeds = context.carried();
    context.carried("total").tensor().values<float>()[0] = -1;
    feeds.emplace("x", x);
    CHECK(difference(load(running_sum).make_context({{"next", "total"}}).run(feeds).at("y"),
                     context.run({{"x", x}}).at("y")) == "");
    CHECK_ERROR(R"(input "x" is not carried)", context.carried("x"));
  }
  SUBCASE("by position, it stays nothing and takes no tensor") {
    const std::vector<Value> inputs{x, {}};
    std::vector<Value> outputs(2);
    context.run(inputs, outputs);
    CHECK(outputs[1].is_nothing());
    outputs[1] = tensor("float[2] {0}");
    CHECK_ERROR(R"(output "next" is carried)", context.run(inputs, outputs));
    CHECK(difference(context.carried("total"), tensor("float[2] {13, 26}")) == "");
  }
  SUBCASE("a refused or cancelled call leaves it, even one that feeds it") {
    const Tensor zeros = tensor("float[2] {0}");
    CHECK_ERROR("must have size 2", context.run({{"x", tensor("float[3] {0}")}, {"total", zeros}}));
    {
      const Cancellation cancellation;
      cancellation.cancel();
      CHECK_ERROR("cancelled", context.run({{"x", x}, {"total", zeros}}));
    }
    CHECK(difference(context.carried("total"), tensor("float[2] {12, 24}")) == "");
  }
}

TEST_CASE("a carried output is computed whichever outputs are chosen, and cannot be chosen") {
  Context context = load(running_sum).make_context({{"next", "total"}});
  const Tensor x = tensor("float[2] {1, 2}");
  CHECK(context.run({{"x", x}, {"total", x}}, std::vector<std::string>()).empty());
  CHECK(difference(context.run({{"x", x}}, {"y"}).at("y"), tensor("float[2] {9, 36}")) == "");
  CHECK_ERROR(R"(output "next" is carried)", context.run({{"x", x}}, {"next"}));
  CHECK(difference(context.carried("total"), tensor("float[2] {3, 6}")) == "");
}

TEST_CASE("pairs that can never work are refused") {
  const Program program = load(R"(g (float[2] a, int64[2] b, float[3] c, float[2, 1] d, seq(float[2]) e)
      => (float[2] y, float[2] z) { y = Relu(a) z = Neg(a) })");
  const std::vector<std::pair<Carry, const char*>> rows{
      {{{"a", "y"}}, R"(cannot carry output "a" to input "y": the model has no output named "a")"},
      {{{"y", "q"}}, R"(no input named "q")"},
      {{{"y", "a"}, {"z", "a"}}, R"(output "y" is carried to it already)"},
      {{{"y", "b"}}, "the output holds float32, and the input int64"},
      {{{"y", "c"}}, "the output has size 2 on axis 0, and the input 3"},
      {{{"y", "d"}}, "the output has rank 1, and the input 2"},
      {{{"y", "e"}}, "the output is a tensor, and the input a sequence"},
  };
  for (const auto& row : rows) {
    CHECK_ERROR(row.second, program.make_context(row.first));
  }
}

TEST_CASE("a carried input starts from its default, and an optional one from no value") {
  Context counter =
      load("g (int64 n) => (int64 m) <int64 n = {5}, int64 one = {1}> { m = Add(n, one) }").make_context({{"m", "n"}});
  for (int round = 0; round < 2; ++round) {
    counter.run({});
    counter.run({});
    CHECK(difference(counter.carried("n"), tensor("int64 {7}")) == "");
    counter.reset();
  }

  Context delay = load(
                      "g (float[1] x, optional(float[1]) last) => (bool has, float[1] y) {"
                      "has = OptionalHasElement(last) y = Relu(x) }")
                      .make_context({{"y", "last"}});
  for (const char* expected : {"bool {0}", "bool {1}"}) {
    CHECK(difference(delay.run({{"x", tensor("float[1] {1}")}}).at("has"), tensor(expected)) == "");
  }
}

TEST_CASE("carried state shares memory with nothing that the caller has") {
  // The state is in turn a fed input, a view of one, a constant, and the same value as a returned output.
  for (const std::string nodes : {"next = Identity(x) y = Identity(state)", "next = Reshape(x, two) y = Neg(state)",
                                  "next = Identity(ones) y = Identity(ones)", "next = Abs(x) y = Abs(x)",
                                  "next = Identity(state) y = Identity(state)"}) {
    CAPTURE(nodes);
    Context context = load(
                          "g (float[2] x, float[2] state) => (float[2] y, float[2] next)"
                          "<int64[1] two = {2}, float[2] ones = {1, 1}> {" +
                          nodes + "}")
                          .make_context({{"next", "state"}});
    for (const bool feeds_state : {true, false}) {
      const Tensor x = tensor("float[2] {1}");
      const Tensor state = tensor("float[2] {1}");
      const std::vector<Value> inputs{x, feeds_state ? Value(state) : Value()};
      std::vector<Value> outputs{feeds_state ? Value(tensor("float[2] {0}")) : Value(), {}};
      context.run(inputs, outputs);
      for (const Tensor& held : {x, state, outputs[0].tensor()}) {
        held.values<float>()[0] = 9;
      }
      CHECK(difference(context.carried("state"), tensor("float[2] {1}")) == "");
    }
  }
}

TEST_CASE("strings and sequences are carried") {
  Context context = load(R"(g (string[1] word, string[n] words, string[1] text, seq(string[1]) list)
      => (string[m] more_words, string[1] more_text, seq(string[1]) more_list) {
    more_words = Concat<axis = 0>(words, word)
    more_text = StringConcat(text, word)
    more_list = SequenceInsert(list, word)
  })")
                        .make_context({{"more_words", "words"}, {"more_text", "text"}, {"more_list", "list"}});
  const std::string tail(40, '.');  // Long enough to be on the heap, and so to be freed.
  const auto word = [&](const char* head) { return Tensor::from_strings({1}, {head + tail}); };
  context.run({{"word", word("a")},
               {"words", Tensor::from_strings({0}, {})},
               {"text", word("")},
               {"list", std::vector<Tensor>()}});
  context.run({{"word", word("b")}});
  context.run({{"word", word("c")}});
  CHECK(difference(context.carried("words"), Tensor::from_strings({3}, {"a" + tail, "b" + tail, "c" + tail})) == "");
  CHECK(context.carried("text").tensor().string(0) == tail + "a" + tail + "b" + tail + "c" + tail);
  CHECK(carried_text(context, "list") == to_text(std::vector{word("a"), word("b"), word("c")}));
}

TEST_CASE("state that is made on a device stays there") {
  const Runtime runtime(foo_config());
  Context context = runtime.load_bytes(model_bytes(running_sum)).make_context({{"next", "total"}});
  const Tensor x = tensor("float[2] {1, 2}");
  context.run({{"x", x}, {"total", x}});
  const foo_counters before = counters_of(runtime);
  for (int call = 0; call < 4; ++call) {
    context.run({{"x", x}});
  }
  CHECK(counters_of(runtime).uploads - before.uploads == 4);
  CHECK(counters_of(runtime).downloads - before.downloads == 4);
  CHECK(context.carried("total").tensor().device() == "cpu");
  CHECK(difference(context.carried("total"), tensor("float[2] {6, 12}")) == "");
}

TEST_CASE("a constant with a batch of 0 leaves the state, as a merged decoder means it to") {
  const auto model = [](const std::string& empty) {
    return R"(g (float[batch, 1] x, bool has_past, float[batch, n] cross) => (float[] y, float[] next) {
      y, next = If(has_past) <
        then_branch = t() => (a, b) { a = ReduceSum<keepdims = 0>(cross) b = Constant<value = )" +
           empty + R"( {}>() },
        else_branch = e() => (c, d) { c = ReduceSum<keepdims = 0>(x) d = Concat<axis = 1>(x, x) }>
    })";
  };
  const Tensor x = tensor("float[1, 1] {3}");
  const Values first{{"x", x}, {"has_past", tensor("bool {0}")}, {"cross", Tensor(DType::float32, {1, 0})}};
  const Values later{{"x", x}, {"has_past", tensor("bool {1}")}};
  Context context = load(model("float[0, 1]")).make_context({{"next", "cross"}});
  context.run(first);
  for (int call = 0; call < 3; ++call) {
    CHECK(difference(context.run(later).at("y"), tensor("float {6}")) == "");
  }
  Values fed = later;
  fed.emplace("cross", tensor("float[1, 2] {4}"));
  context.run(fed);
  fed.at("cross").tensor().values<float>()[0] = 0;
  CHECK(difference(context.run(later).at("y"), tensor("float {8}")) == "");

  // One that is empty along another axis can be fed back, and so is.
  Context forgetful = load(model("float[1, 0]")).make_context({{"next", "cross"}});
  forgetful.run(first);
  forgetful.run(later);
  CHECK(forgetful.carried("cross").tensor().count() == 0);
}

}  // namespace
}  // namespace tenon::testing
