// Each allocation and each call into a plugin fails in turn. Nothing may leak, and the next try must work.
#include "tests/hardening/failures.hpp"

#include <functional>
#include <new>

#include "tests/support/build_tree.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

/// A model, where it runs, and what each of some calls must give for its output `y`.
struct Subject {
  Config config;
  std::string bytes;
  std::vector<Values> inputs;
  std::vector<Tensor> expected;
  std::optional<Tolerance> tolerance;
};

/// It has a constant to fold, a fusion, a private layout, a size that depends on data, and a subgraph.
Subject on_foo() {
  static const std::string foo = failing_plugin(build_tree() / "samples/libtenon_foo.so", "foo");
  const char* const model = R"(g (float[n, 1, 1, 2] x) => (float[] y, int64[] places)
      <float[1, 1, 1, 1] root = {4}, bool yes = {1}, int64 turns = {2}> {
    weight = Sqrt(root)
    scaled = Conv(x, weight)
    positive = Relu(scaled)
    places = NonZero(positive)
    y = Loop(turns, yes, positive) <body = body (int64 turn, bool go, float[] sum) => (bool go, float[] next) {
      next = Add(sum, positive)
    }>
  })";
  // The same size comes three times, by when a device captures and replays.
  Subject subject{config_for({foo, "reference"}), model_bytes(model)};
  subject.inputs.assign(3, {{"x", tensor("float[1, 1, 1, 2] {1, -1}")}});
  subject.expected.assign(3, tensor("float[1, 1, 1, 2] {6, 0}"));
  subject.inputs.push_back({{"x", tensor("float[2, 1, 1, 2] {-1, 2, 3, -4}")}});
  subject.expected.push_back(tensor("float[2, 1, 1, 2] {0, 12, 18, 0}"));
  return subject;
}

/// Nodes that read `x` and then weights of these shapes. No other backend is there to cover for a failure.
Subject on_cpu(const char* nodes, const std::vector<std::vector<std::int64_t>>& shapes) {
  static const std::string cpu =
      failing_plugin(build_tree() / "backends/cpu-onednn/libtenon_cpu-onednn.so", "cpu-onednn");
  std::vector<FreeValue> values;
  for (const std::vector<std::int64_t>& shape : shapes) {
    const Tensor drawn = random_tensor(DType::float32, shape, values.size() + 1);
    const std::string text = to_text(drawn);
    values.push_back({text.substr(0, text.find(" {")).replace(0, text.find('['), "float"), drawn});
  }
  const Values inputs{{"x", std::exchange(values[0].constant, {})}};
  const std::string bytes = model_around(nodes, values);
  const Tensor expected = Runtime(config_for()).load_bytes(bytes).run(inputs).at("y").tensor();
  return {config_for({cpu}), bytes, {inputs}, {expected}, Tolerance{1e-4, 1e-4}};
}

/// One for each family of the backend's kernels and passes.
std::vector<Subject> cpu_subjects() {
  return {
      on_cpu("c = Conv(x, w) r = Relu(c) y = MaxPool<kernel_shape = [2, 2]>(r)", {{1, 2, 4, 4}, {2, 2, 3, 3}}),
      on_cpu("p = MatMul(x, w) s = Add(p, x) y = LayerNormalization(s, scale)", {{2, 4}, {4, 4}, {4}}),
      on_cpu("k = Transpose<perm = [0, 2, 1]>(x) p = MatMul(x, k) s = Softmax(p) y = MatMul(s, x)", {{1, 2, 4}}),
      on_cpu("t = Tanh(x) p = Mul(t, x) y = Concat<axis = 0>(p, x)", {{2, 4}}),
      on_cpu(R"(k = Constant<value = int8[2, 2] {1, -2, 3, 4}>()  q, scale, zero = DynamicQuantizeLinear(x)
                p = MatMulInteger(q, k, zero)  f = Cast<to = 1>(p)  y = Mul(f, scale))",
             {{3, 2}}),
      on_cpu(R"(k = Constant<value = int8[1, 4, 1, 1] {1, -2, 3, 4}>()  s = Constant<value_float = 0.25>()
                w = DequantizeLinear(k, s)  q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  c = Conv(d, w)
                r = QuantizeLinear(c, s)  y = DequantizeLinear(r, s))",
             {{1, 4, 2, 2}}),
      on_cpu(R"(k = Constant<value = int8[2, 2] {1, -2, 3, 4}>()  s = Constant<value_float = 0.25>()
                w = DequantizeLinear(k, s)  y = MatMul(x, w))",
             {{3, 2}}),
      on_cpu("d = Conv<group = 8>(x, w) r = Relu(d) y = Conv(r, v)", {{1, 8, 4, 4}, {8, 1, 3, 3}, {8, 8, 1, 1}}),
      on_cpu("n = InstanceNormalization(x, scale, scale) y = Relu(n)", {{1, 2, 2, 2}, {2}}),
      on_cpu("y = LSTM<hidden_size = 2>(x, w, r)", {{2, 1, 2}, {1, 8, 2}, {1, 8, 2}}),
      on_cpu("y = LRN<size = 3>(x)", {{1, 4, 2, 2}}),
  };
}

struct Calls {
  const Subject& subject;
  std::vector<Values> outputs{subject.inputs.size()};

  void make(Context& context) {
    for (std::size_t call = 0; call < outputs.size(); ++call) {
      outputs[call] = context.run(subject.inputs[call]);
    }
  }

  /// Of the calls that ended, since it was last asked.
  std::string differences() {
    std::string found;
    for (std::size_t call = 0; call < outputs.size(); ++call) {
      const Values made = std::exchange(outputs[call], {});
      found += made.empty() ? "" : difference(made.at("y"), subject.expected[call], subject.tolerance);
    }
    return found;
  }

  void check(Context& context) {
    CHECK(differences() == "");
    make(context);
    CHECK(differences() == "");
  }

  void check(const Program& program) {
    Context context = program.make_context();
    check(context);
  }
};

struct Sweep {
  Countdown& countdown;
  /// What the error of a failure that does not last must say.
  const char* words;
  bool is_lasting = false;
  /// 1 takes every chance.
  std::int64_t stride = 1;

  /// Runs `action` under each failure, between `before` and `after`, until one run meets none.
  void over(const std::function<void()>& before, const std::function<void()>& action,
            const std::function<void()>& after) const {
    for (std::int64_t spared = 0;; spared += stride) {
      INFO("failure ", spared, std::string(is_lasting ? " and all after it" : ""));
      before();
      countdown.start(spared, is_lasting);
      std::exception_ptr fault;
      try {
        action();
      } catch (...) {
        fault = std::current_exception();
      }
      const bool has_failed = countdown.stop();
      if (fault) {
        check_fault(fault);
      }
      after();
      if (!has_failed) {
        CHECK(!fault);
        CHECK(spared > 0);
        return;
      }
    }
  }

  void check_fault(const std::exception_ptr& fault) const {
    try {
      CHECK_ERROR(words, std::rethrow_exception(fault));
    } catch (const std::bad_alloc&) {
      CHECK_MESSAGE(is_lasting, "only a lack of memory for the Error itself excuses another exception");
    }
  }
};

void sweep_start(const Sweep& sweep, const Subject& subject) {
  Config copy;
  sweep.over([&] { copy = subject.config; }, [&] { Runtime(std::move(copy)); }, [] {});
  Calls{subject}.check(Runtime(subject.config).load_bytes(subject.bytes));
}

void sweep_load(const Sweep& sweep, const Subject& subject) {
  const Runtime runtime(subject.config);
  const std::string& bytes = subject.bytes;
  Calls calls{subject};
  std::optional<Program> program;
  const auto check_if_loaded = [&] {
    if (program) {
      calls.check(*program);
    }
  };
  sweep.over([&] { program.reset(); }, [&] { program = runtime.load_bytes(bytes); }, check_if_loaded);
}

void sweep_run(const Sweep& sweep, const Subject& subject) {
  const Runtime runtime(subject.config);
  const std::string& bytes = subject.bytes;
  Calls calls{subject};
  std::optional<Context> context;
  sweep.over([&] { context = runtime.load_bytes(bytes).make_context(); }, [&] { calls.make(*context); },
             [&] { calls.check(*context); });
}

/// Here the Program makes the Context, and keeps it for the next call.
void sweep_program_run(const Sweep& sweep, const Subject& subject) {
  const Runtime runtime(subject.config);
  const std::string bytes = model_bytes("g (float[n] x) => (y) { y = Relu(x) }");
  const Values inputs{{"x", tensor("float[2] {1, -1}")}};
  std::optional<Program> program;
  sweep.over([&] { program = runtime.load_bytes(bytes); }, [&] { program->run(inputs); },
             [&] { CHECK(difference(program->run(inputs).at("y"), tensor("float[2] {1, 0}")) == ""); });
}

/// Each call appends, scatters and adds, and the third is the one that refits its plan.
void sweep_carry(const Sweep& sweep, const Subject& subject) {
  const Runtime runtime(subject.config);
  const Program program = runtime.load_bytes(model_bytes(R"(
    g (float[2, 1] x, int64[2] at, float[2, n] a, float[2, 3] b, float[2, 1] c) => (y, float[] a2, float[] b2, float[] c2) {
      a2 = Concat<axis = 1>(a, x) b2 = TensorScatter<axis = 1>(b, c, at) c2 = Add(c, x) y = Relu(a2)
    })"));
  const Tensor x = tensor("float[2, 1] {1, 2}");
  const Values later{{"x", x}, {"at", tensor("int64[2] {0, 2}")}};
  Values first = later;
  first.insert({{"a", x}, {"b", tensor("float[2, 3] {9}")}, {"c", x}});
  std::optional<Context> context;
  bool has_run = false;
  const auto start = [&] {
    trim_memory(program);
    context = program.make_context({{"a2", "a"}, {"b2", "b"}, {"c2", "c"}});
    context->run(first);
    context->run(later);
    has_run = false;
  };
  const auto finish = [&] {
    if (!has_run) {
      CHECK(difference(context->carried("b"), tensor("float[2, 3] {2, 9, 9, 9, 9, 4}")) == "");
      context->run(later);
    }
    CHECK(difference(context->carried("a"), tensor("float[2, 4] {1, 1, 1, 1, 2, 2, 2, 2}")) == "");
    CHECK(difference(context->carried("b"), tensor("float[2, 3] {3, 9, 9, 9, 9, 6}")) == "");
    CHECK(difference(context->carried("c"), tensor("float[2, 1] {4, 8}")) == "");
  };
  sweep.over(start, [&] { has_run = !context->run(later).empty(); }, finish);
}

using Stage = void (*)(const Sweep&, const Subject&);

void check_stage(Stage stage, const Sweep& sweep, const Subject& subject) {
  // What lasts as long as the process is made at its first use: a stride past the end only runs the stage.
  stage({sweep.countdown, sweep.words, false, 1'000'000}, subject);
  const std::int64_t blocks = live_blocks();
  const std::int64_t mappings = live_mappings();
  stage(sweep, subject);
  CHECK(live_blocks() == blocks);
  CHECK(live_mappings() == mappings);
  CHECK(live_device_objects() == 0);
}

TEST_CASE("each allocation of a runtime's start fails in turn") {
  check_stage(sweep_start, {allocations, "out of memory"}, on_foo());
}

TEST_CASE("each allocation of a load fails in turn") {
  check_stage(sweep_load, {allocations, "out of memory"}, on_foo());
}

TEST_CASE("each allocation of a run fails in turn") {
  // FOO maps its memory, and then says "out of device memory".
  check_stage(sweep_run, {allocations, " memory"}, on_foo());
  check_stage(sweep_program_run, {allocations, " memory"}, on_foo());
}

TEST_CASE("whichever allocation or call into a plugin fails, carried state stays as it was") {
  for (const Subject& subject : {on_foo(), cpu_subjects()[0]}) {
    check_stage(sweep_carry, {allocations, " memory"}, subject);
    check_stage(sweep_carry, {plugin_calls, "a planted failure"}, subject);
  }
}

TEST_CASE("memory runs out for good") {
  check_stage(sweep_load, {allocations, "out of memory", true, 3}, on_foo());
  check_stage(sweep_run, {allocations, "out of memory", true, 3}, on_foo());
}

TEST_CASE("each call into a plugin fails in turn") {
  for (const bool is_lasting : {false, true}) {
    for (const Stage stage : {sweep_start, sweep_load, sweep_run}) {
      check_stage(stage, {plugin_calls, "a planted failure", is_lasting}, on_foo());
    }
  }
}

TEST_CASE("each allocation and each call of cpu-onednn fails in turn") {
  const std::vector<Subject> subjects = cpu_subjects();
  for (const Sweep& sweep : {Sweep{allocations, "out of memory"}, Sweep{plugin_calls, "a planted failure"}}) {
    check_stage(sweep_start, sweep, subjects[0]);
    for (std::size_t index = 0; index < subjects.size(); ++index) {
      INFO("model ", index);
      check_stage(sweep_load, sweep, subjects[index]);
      check_stage(sweep_run, sweep, subjects[index]);
    }
  }
}

}  // namespace
}  // namespace tenon::testing
