// One call: what is settled where it is made, the write modes, and what kernels can ask for.
#include <algorithm>

#include "tests/eager/probes.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("operators are called by name, or as they are usually written") {
  const Lab lab;
  const Array a = lab.array("float[2, 2] {1, -2, 3, 4}");
  const Array b = lab.array("float[2] {10, 20}");
  CHECK_ARRAY(a + b, "float[2, 2] {11, 18, 13, 24}");
  CHECK_ARRAY((1 - a) * 2 / b, "float[2, 2] {0, 0.3, -0.4, -0.3}");
  CHECK_ARRAY(relu(-a), "float[2, 2] {0, 2, 0, 0}");
  CHECK_ARRAY(matmul(a, b), "float[2] {-30, 110}");
  CHECK_ARRAY(reshape(transpose(a), {-1}), "float[4] {1, 3, -2, 4}");
  CHECK_ARRAY(sum(a), "float {6}");
  CHECK_ARRAY(mean(a, {0}, true), "float[1, 2] {2, 1}");
  CHECK_ARRAY(cast(a, DType::int8), "int8[2, 2] {1, -2, 3, 4}");
  CHECK_ARRAY(call("LeakyRelu", {a}, {{"alpha", 2}}), "float[2, 2] {1, -4, 3, 4}");
  CHECK_ARRAY(call("ai.onnx.Clip", {a, Array(), lab.array("float {2}")}), "float[2, 2] {1, -2, 2, 2}");
  CHECK_ARRAY(call("Squeeze", {lab.array("float[1, 1] {5}")}, {{"axes", {0}}}, {.version = 11}), "float[1] {5}");
  CHECK_ARRAY(call("ConstantOfShape", {lab.array("int64[1] {2}")}, {{"value", tensor("int32[1] {4}")}}),
              "int32[2] {4}");
  CHECK_ARRAY(call("Shape", {a}), "int64[2] {2, 2}");
  CHECK_ARRAY(call("probe.Twice", {b}), "float[2] {20, 40}");
  CHECK_ARRAY(call("Twice", {b}), "float[2] {20, 40}");
  CHECK_ARRAY(call("StringConcat", {lab.array("string[1] {\"a\"}"), lab.array("string[1] {\"b\"}")}),
              "string[1] {\"ab\"}");
  CHECK_ARRAY(Array::full(DType::int16, {3}, -7, lab.host), "int16[3] {-7}");
  CHECK_ARRAY(lab.array("float[0, 2] {}") + b, "float[0, 2] {}");
}

TEST_CASE("optional outputs are made only if they are asked for") {
  const Lab lab;
  const Array x = lab.array("float[1, 1, 4] {1, 5, 2, 3}");
  const NamedAttributes window{{"kernel_shape", {2}}, {"strides", {2}}};
  CHECK(call_for(0, "MaxPool", {x}, window).size() == 1);
  CHECK_ARRAY(call_for(2, "MaxPool", {x}, window)[1], "int64[1, 1, 2] {1, 3}");
  CHECK_ARRAY(call("TopK", {x, lab.array("int64[1] {2}")}), "float[1, 1, 2] {5, 3}");
  CHECK_ARRAY(call_for(0, "Split", {x}, {{"axis", 2}, {"num_outputs", 2}}).at(1), "float[1, 1, 2] {2, 3}");
  CHECK_ERROR("must say how many", call_for(0, "Split", {x}));
}

TEST_CASE("sequences and optionals are arrays too") {
  const Lab lab;
  const Array parts = call("SplitToSequence", {lab.array("float[2, 1] {1, 2}")}, {{"keepdims", 0}});
  CHECK(parts.is_sequence());
  CHECK_ARRAY(parts, "seq(float[1] {1}, float[1] {2})");
  const Array longer = call("SequenceInsert", {lab.array("seq(float[1] {7})"), lab.array("float[2] {8, 9}")});
  CHECK_ARRAY(call("ConcatFromSequence", {longer}, {{"axis", 0}}) + 1, "float[3] {8, 9, 10}");
  CHECK_ARRAY(call("OptionalGetElement", {call("Optional", {lab.array("float[1] {3}")})}), "float[1] {3}");
  CHECK_ERROR("has no one shape", parts.shape());
  CHECK_ERROR("live in host memory", parts.to(lab.foo));
}

TEST_CASE("a wrong call fails where it is made") {
  const Lab lab;
  const Array a = lab.array("float[2] {1, 2}");
  CHECK_ERROR("no operator is named \"Ad\"; did you mean", call("Ad", {a, a}));
  CHECK_ERROR("needs its plugin", call("Swirl", {a, a}));
  CHECK_ERROR("make an array of the elements", call("Constant", {}));
  CHECK_ERROR("operator Add", call("Add", {a}));
  CHECK_ERROR("operator Add", a + Array());
  CHECK_ERROR("float32[3]", a + lab.array("float[3] {1}"));
  CHECK_ERROR("int32", a + lab.array("int32[2] {1}"));
  CHECK_ERROR("alpah", call("LeakyRelu", {a}, {{"alpah", 0.5}}));
  CHECK_ERROR("alpha", call("LeakyRelu", {a}, {{"alpha", "much"}}));
  CHECK_ERROR("operator Reshape", reshape(a, {3}));
  CHECK_ERROR("operator Relu", call_for(2, "Relu", {a}));
  CHECK_ERROR("a call has at most", call_for(1'000'000'000, "Split", {a}));
  CHECK_ERROR("not defined at version 5", call("Gelu", {a}, {}, {.version = 5}));
  CHECK_ERROR("thirteen is unlucky", call("Twice", {lab.array("float[13] {1}")}));
  CHECK_ERROR("int32 cannot hold the number 0.5", lab.array("int32[1] {1}") * 0.5);
  CHECK_ERROR("uint8 cannot hold the number 256", Array::full(DType::uint8, {1}, 256, lab.host));
  CHECK_ERROR("there is no array", Array().shape());
  CHECK_ERROR("belongs to another runtime", a + Lab().array("float[2] {1}"));
  CHECK_NOTHROW(wait_for_all(lab.runtime));
}

TEST_CASE("every operator takes ill-suited inputs without a crash") {
  const Lab lab;
  const Array x = lab.array("float[2, 2] {1, 2, 3, 4}");
  const Array n = lab.array("int64[1] {2}");
  const std::vector<std::vector<Array>> tries{{}, {x}, {x, x}, {x, n}, {Array(), x}, {n, n, n}};
  probes().gate.open();
  int successes = 0;
  for (const std::string& op : operator_names(lab.runtime)) {
    for (const std::vector<Array>& inputs : op != "probe.Count" ? tries : decltype(tries)()) {
      successes += error_of([&] { call(op, inputs, {}, {.device = lab.host}).value(); }) == no_error ? 1 : 0;
    }
  }
  CHECK(successes > 100);
  CHECK_ARRAY(x, "float[2, 2] {1, 2, 3, 4}");
}

TEST_CASE("a shape is known before the kernel has run, unless it depends on data") {
  const Lab lab;
  const Array held = call("Later", {lab.array("float[4] {0, 3, 0, 4}")});
  const Array square = reshape(held * held, {2, 2});
  const Array found = call("NonZero", {held});
  CHECK(square.shape() == std::vector<std::int64_t>{2, 2});
  CHECK_ARRAY(call("Shape", {square}), "int64[2] {2, 2}");
  CHECK(found.type_name() == "int64[1, ?]");
  CHECK_FALSE(square.is_ready());
  probes().gate.open();
  CHECK(found.shape() == std::vector<std::int64_t>{1, 2});
  CHECK(found.type_name() == "int64[1, 2]");
  CHECK_ARRAY(call("Gather", {held, call("NonZero", {held})}), "float[1, 2] {3, 4}");
}

TEST_CASE("the four write modes work for small arrays, large ones and on a device") {
  const Lab lab;
  for (const auto& [count, device] : {std::pair(2, lab.host), {1 << 15, lab.host}, {2, lab.foo}}) {
    const auto full = [&](double element) { return Array::full(DType::float32, {count}, element, device); };
    const auto after = [&](const char* op, Write mode, bool is_input) {
      const Array x = full(3);
      const Array view = reshape(x, {1, count});
      Output output{is_input ? x : full(100), mode};
      const Array given = output.array;
      call_into({&output, 1}, op, std::vector(std::string_view(op) == "Add" ? 2 : 1, x));
      CHECK(output.array.is(given));
      CHECK(first_of(view) == 3);
      return given.read().values<float>().back();
    };
    for (const char* op : {"Add", "Twice"}) {
      CHECK(after(op, Write::skip, false) == 100);
      CHECK(after(op, Write::overwrite, false) == 6);
      CHECK(after(op, Write::overwrite, true) == 6);
      CHECK(after(op, Write::in_place, true) == 6);
      CHECK(after(op, Write::accumulate, false) == 106);
      CHECK(after(op, Write::accumulate, true) == 9);
    }
    const Array x = full(3);
    Output output{x, Write::in_place};
    call_into({&output, 1}, "Twice", {x});
    (x += x) *= full(2);
    CHECK(first_of(x) == 24);
    CHECK_FALSE(probes().was_in_place);
  }
}

TEST_CASE("a given output is checked, and stays as it was if it does not fit") {
  const Lab lab;
  const Array x = lab.array("float[3] {1, 0, 2}");
  const auto into = [&](Output output, const char* op = "Neg") { call_into({&output, 1}, op, {x}); };
  CHECK_ERROR("output 0 is float32[3], but the array given for it is float32[2]", into({lab.array("float[2] {1}")}));
  CHECK_ERROR("the array given for it is int32[3]", into({lab.array("int32[3] {1}")}));
  CHECK_ERROR("has no array", into({Array(), Write::accumulate}));
  CHECK_ERROR("none of the inputs", into({lab.array("float[3] {1}"), Write::in_place}));
  CHECK_ERROR("float32[2, 3]", x += lab.array("float[2, 3] {1}"));
  std::array twice{Output{x}, Output{x}};
  CHECK_ERROR("same array", call_into(twice, "Dropout", {x}));

  const Array wrong = lab.array("int64[1, 1] {9}");
  const Array right = lab.array("int64[1, 2] {9}");
  CHECK_ERROR("output 0 is int64[1, 2]", into({wrong}, "NonZero"));
  into({right}, "NonZero");
  CHECK_ARRAY(wrong, "int64[1, 1] {9}");
  CHECK_ARRAY(right, "int64[1, 2] {0, 2}");
  CHECK_ERROR("one type and shape", assign(x, right));
}

TEST_CASE("borrowed memory is read and written where it lies, and no result shares it") {
  const Lab lab;
  for (const std::int64_t count : {2, 1 << 15}) {
    std::vector<float> memory(count, 1);
    const Array x = Array::borrow(Tensor::borrow(DType::float32, {count}, memory.data()), lab.runtime);
    const std::array results{reshape(x, {1, count}), call("Identity", {x}), x.to(lab.foo), x * 1};
    const Array sequence = call("SequenceConstruct", {x});
    memory[0] = 5;
    x += x;
    call("Count", {x});
    CHECK(memory[0] == 11);
    assign(x, Array::full(DType::float32, {count}, 7, lab.foo));
    CHECK(memory[0] == 7);
    for (const Array& result : results) {
      CHECK(first_of(result) == 1);
    }
    CHECK(sequence.value().sequence()[0].values<float>()[0] == 1);
    CHECK_ERROR("a fuse has blown", call("Broken", {x}));
  }
  const Array made = lab.array("float[2] {1, 2}") + 1;
  const Array alias = reshape(made, {2, 1});
  const Tensor view = made.view();
  view.values<float>()[0] = 9;
  made *= made;
  CHECK(difference(view, tensor("float[2] {81, 9}")) == "");
  CHECK_ARRAY(alias, "float[2, 1] {2, 3}");
  CHECK_ERROR("on foo:0", made.to(lab.foo).view());
}

TEST_CASE("borrowed arrays that overlap give the result of reading before writing") {
  const Lab lab;
  for (const std::int64_t count : {40, 1 << 15}) {
    std::vector<float> memory(count + 1, 1);
    const auto at = [&](int start) {
      return Array::borrow(Tensor::borrow(DType::float32, {count}, &memory[start]), lab.runtime);
    };
    at(1) += at(0);
    CHECK(std::ranges::count(memory, 2.0F) == count);
  }
}

TEST_CASE("a mutated input changes for its own array alone, on any device") {
  const Lab lab;
  for (const Device& device : {lab.host, lab.foo}) {
    const Array x(tensor("float[2] {1, 2}"), device);
    const Array view = reshape(x, {2, 1});
    const Array before = call("Count", {x});
    call("Count", {x});
    CHECK_ARRAY(x, "float[2] {3, 4}");
    CHECK_ARRAY(before, "float[2] {1, 2}");
    CHECK_ARRAY(view, "float[2, 1] {1, 2}");
  }
}

TEST_CASE("scratch memory of any size is aligned, also where a monitor makes the call take the long way") {
  for (std::int64_t size = 1; size < 400; size += 37) {
    const Lab lab;
    const Array x = Array::full(DType::float32, {size}, 1, lab.host);
    CHECK(first_of(call("Twice", {x})) == 2);
    const Monitor monitor([](const NodeEvent& /*event*/) {});
    CHECK(first_of(call("Twice", {x})) == 2);
  }
}

TEST_CASE("a stateful kernel keeps its state in the OperatorState, whose calls run in order") {
  const Lab lab;
  const OperatorState state;
  const Array first = call("Total", {call("Held", {lab.large(1)})}, {}, {.state = state});
  const Array second = call("Total", {lab.large(10)}, {}, {.state = state});
  CHECK(first_of(call("Total", {lab.large(100)})) == 100);
  CHECK(first_of(call("Total", {lab.large(100)})) == 100);
  probes().gate.open();
  CHECK(first_of(second) == 11);
  CHECK(first_of(first) == 1);
  CHECK_ERROR("has served another", call("Neg", {first}, {}, {.state = state}));
}

TEST_CASE("random numbers follow from the seed and the order of calls, for any number of threads") {
  const auto draw = [](int threads, std::uint64_t number) {
    Config config = probed_config();
    config.threads = threads;
    const Lab lab(config);
    call("RandomUniformLike", {lab.large(0)});
    seed(number, lab.runtime);
    const Array late = call("RandomNormalLike", {call("Later", {lab.large(0)})});
    const Array early = call("RandomNormalLike", {lab.large(0)});
    early.wait();
    probes().gate.open();
    CHECK(difference(late.read(), early.read()) != "");
    return call("Concat", {late, early}, {{"axis", 0}}).read();
  };
  CHECK(difference(draw(1, 5), draw(4, 5), Tolerance()) == "");
  CHECK(difference(draw(1, 5), draw(1, 6)) != "");
}

TEST_CASE("the training mode is the calling thread's, and is taken at the call") {
  const Lab lab;
  const Array ones = call("Later", {lab.large(1)});
  const Array one = lab.array("float[1] {1}");
  const Array zero = lab.array("float[1] {0}");
  const auto normalise = [&] {
    return call("BatchNormalization", {lab.array("float[2, 1] {1, 3}"), one, zero, zero, one}, {{"epsilon", 0}});
  };
  Array dropped;
  Array elsewhere;
  {
    const Training training;
    dropped = call("Dropout", {ones});
    std::thread([&] { elsewhere = call("Dropout", {ones}); }).join();
    CHECK_ARRAY(normalise(), "float[2, 1] {-1, 1}");
  }
  CHECK_ARRAY(normalise(), "float[2, 1] {1, 3}");
  probes().gate.open();
  CHECK(first_of(call("ReduceMin", {dropped})) == 0);
  CHECK(first_of(call("ReduceMax", {dropped})) == 2);
  CHECK(first_of(call("ReduceMin", {elsewhere})) == 1);
}

TEST_CASE("dispatch is cached by operator, attributes and types, and the cache is bounded") {
  const Lab lab;
  const int before = probes().preparations;
  const auto twice = [&](const char* input) { call("Twice", {lab.array(input)}, {}, {.device = lab.host}).wait(); };
  for (int round = 0; round < 3; ++round) {
    twice("float[2] {1}");
    twice("float[3] {1}");
  }
  CHECK(probes().preparations == before + 2);
  const Array x = lab.array("float[1] {-1}");
  for (int alpha = 0; alpha < 2200; ++alpha) {
    REQUIRE(first_of(call("LeakyRelu", {x}, {{"alpha", alpha}})) == -alpha);
  }
  twice("float[2] {1}");
  CHECK(probes().preparations == before + 3);
}

TEST_CASE("a call that is repeated is checked as the first one was") {
  const Lab lab;
  const Array x = lab.array("float[2] {1, 2}");
  for (int round = 0; round < 3; ++round) {
    CHECK_ARRAY(x + x, "float[2] {2, 4}");
    CHECK_ARRAY(x - lab.array("float[2, 1] {1}"), "float[2, 2] {0, 1, 0, 1}");
    CHECK_ARRAY(call("Tile", {x, Array::from<std::int64_t>({1}, {1 + round % 2}, lab.host)}),
                round % 2 == 0 ? "float[2] {1, 2}" : "float[4] {1, 2, 1, 2}");
    for (Output wrong : {Output{lab.array("float[3] {1}")}, Output{lab.array("float[2] {1}"), Write::in_place},
                         Output{x.to(lab.foo)}, Output{Array(), Write::accumulate}}) {
      CHECK_ERROR("operator Add: output 0", call_into({&wrong, 1}, "Add", {x, x}));
    }
  }
  for (std::int64_t size = 1; size < 1200; ++size) {
    REQUIRE(call("Neg", {Array::full(DType::int8, {size}, 1, lab.host)}).shape()[0] == size);
  }
}

}  // namespace
}  // namespace tenon::testing
