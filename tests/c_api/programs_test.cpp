// Loading, describing and running programs, with state, cancellation and a log.
#include <array>
#include <thread>

#include "tenon/monitor.hpp"
#include "tests/c_api/owned.hpp"
#include "tests/onnx/wire.hpp"
#include "tests/support/gate.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tenon::testing {
namespace {

using Names = std::vector<const char*>;

TEST_CASE("a program describes its inputs, outputs and metadata") {
  const OwnedProgram program = c_program(R"(<ir_version: 10, opset_import: ["": 21], producer_name: "maker",
      producer_version: "2", domain: "org.example", model_version: 7, doc_string: "Joins.",
      metadata_props: ["b": "two", "a": "one"]>
    joiner (float[n, 2] x, float[1] w) => (float[] y) <float[1] w = {5}> { y = Concat<axis = 0>(x, x) })");
  CHECK(tenon_app_program_input_count(program) == 2);
  CHECK(tenon_app_info_has_default(tenon_app_program_input(program, 1)) == 1);
  CHECK(tenon_app_program_output(program, 1) == nullptr);
  const tenon_app_info* output = tenon_app_program_output(program, 0);
  CHECK(std::string(tenon_app_info_name(output)) == "y");
  CHECK(tenon_app_info_dtype(output) == TENON_APP_FLOAT32);
  CHECK(tenon_app_info_rank(output) == 2);
  CHECK(std::array{tenon_app_info_size(output, 0), tenon_app_info_size(output, 1)} ==
        std::array<std::int64_t, 2>{-1, 2});
  CHECK(std::string(tenon_app_info_size_expression(output, 0)) == "2*n");
  CHECK(tenon_app_info_size_expression(output, 2) == nullptr);

  std::string fields;
  for (std::int32_t field = 1; const char* text = tenon_app_program_metadata(program, field, nullptr); ++field) {
    fields += text + std::string("|");
  }
  CHECK(fields == "maker|2|org.example|Joins.|joiner||");
  CHECK(tenon_app_program_model_version(program) == 7);
  std::size_t length = 0;
  CHECK(tenon_app_program_property_count(program) == 2);
  CHECK(std::string(tenon_app_program_property_key(program, 1, &length)) == "b");
  CHECK(std::string(tenon_app_program_property_value(program, 1, &length)) == "two");
  CHECK(length == 3);
  OwnedValue fallback;
  REQUIRE_OK(tenon_app_program_default_value(program, "w", fallback.slot()));
  CHECK(floats_in(fallback) == std::vector<float>{5});
}

TEST_CASE("names choose the outputs, and a failed run makes none") {
  const OwnedProgram program =
      c_program("g (float[n] a, float[m] b) => (float[] p, float[] q, float[] q) { p = Neg(a) q = Abs(b) }");
  const OwnedValue input = c_floats({-3});
  const std::array<const tenon_app_value*, 3> inputs{input, input, input};
  std::array<tenon_app_value*, 4> outputs{};
  const auto run_named = [&](const Names& fed, const Names& chosen) {
    return tenon_app_program_run(program, fed.data(), inputs.data(), fed.size(), chosen.data(), outputs.data(),
                                 chosen.size(), nullptr);
  };
  const auto run_first = [&](std::size_t fed, std::size_t chosen) {
    return tenon_app_program_run(program, nullptr, inputs.data(), fed, nullptr, outputs.data(), chosen, nullptr);
  };
  CHECK_REFUSED(R"(input "a" (float32[n]) is missing)", run_named({"b"}, {"q", "p"}));
  CHECK_REFUSED(R"(no output named "Q")", run_named({"b"}, {"Q"}));
  CHECK_REFUSED(R"(input "b" is given twice)", run_named({"b", "b"}, {"q"}));
  CHECK_REFUSED("must not be NULL", run_named({nullptr}, {"q"}));
  CHECK_REFUSED("the model has 2 inputs, but was given 3", run_first(3, 1));
  CHECK_REFUSED("the model has 3 outputs, but was given 4", run_first(2, 4));
  CHECK(outputs == decltype(outputs){});
  REQUIRE_OK(run_named({"b"}, {"q"}));
  REQUIRE_OK(run_first(2, 3));
  for (tenon_app_value* output : std::span(outputs).first(3)) {
    CHECK(floats_in(output) == std::vector<float>{3});
    tenon_app_value_free(output);
  }
}

TEST_CASE("external data and initializers come from the options") {
  using namespace wire;
  const std::string external = nested(13, nested(1, "location") + nested(2, "w.bin")) + number(14, 1);
  const std::string model = model_of_initializer(wire::tensor(DType::float32, {2}, external));
  const ScratchFolder folder;
  folder.write("data/w.bin", raw<float>({1, 2}));
  const std::string path = folder.write("m.onnx", model);
  const OwnedRuntime runtime = c_runtime();
  OwnedOptions options;
  const auto weights = [&] {
    OwnedProgram program;
    OwnedValue output;
    REQUIRE_OK(tenon_app_program_load(runtime, path.c_str(), options, program.slot()));
    REQUIRE_OK(tenon_app_program_run(program, nullptr, nullptr, 0, nullptr, output.slot(), 1, nullptr));
    return floats_in(output);
  };
  OwnedProgram none;
  CHECK(outcome(tenon_app_program_load_bytes(runtime, model.data(), model.size(), nullptr, none.slot()))[0] == '1');
  REQUIRE_OK(tenon_app_load_options_new(options.slot()));
  REQUIRE_OK(tenon_app_load_options_set_folder(options, (folder.path() / "data").c_str()));
  CHECK(weights() == std::vector<float>{1, 2});
  const std::array<float, 2> buffer{3, 4};
  REQUIRE_OK(tenon_app_load_options_add_buffer(options, "w.bin", buffer.data(), sizeof buffer));
  CHECK(weights() == std::vector<float>{3, 4});
  REQUIRE_OK(tenon_app_load_options_add_initializer(options, "w", c_floats({5, 6})));
  CHECK(weights() == std::vector<float>{5, 6});
}

TEST_CASE("a context carries its state, whichever outputs are chosen") {
  const OwnedProgram program = c_program(R"(g (float[n] past, float[1] x) => (float[] present, float[] y, float[] z) {
    present = Concat<axis = 0>(past, x) y = Neg(x) z = Abs(x) })");
  const char* const present = "present";
  const char* const past = "past";
  OwnedContext context;
  CHECK_REFUSED(R"(no output named "past")", tenon_app_context_new(program, &past, &present, 1, context.slot()));
  REQUIRE_OK(tenon_app_context_new(program, &present, &past, 1, context.slot()));
  const OwnedValue start = c_floats({1});
  const OwnedValue x = c_floats({2});
  std::array<const tenon_app_value*, 2> inputs{start, x};
  const char* const chosen = "y";
  OwnedValue y;
  REQUIRE_OK(tenon_app_context_run(context, nullptr, inputs.data(), 2, &chosen, y.slot(), 1, nullptr));
  CHECK(floats_in(y) == std::vector<float>{-2});
  inputs[0] = nullptr;
  std::array<tenon_app_value*, 2> outputs{nullptr, y};
  REQUIRE_OK(tenon_app_context_run(context, nullptr, inputs.data(), 2, nullptr, outputs.data(), 2, nullptr));
  CHECK(outputs[0] == nullptr);
  REQUIRE_OK(tenon_app_context_run(context, nullptr, inputs.data(), 2, nullptr, nullptr, 0, nullptr));

  OwnedValue state;
  REQUIRE_OK(tenon_app_context_carried(context, past, state.slot()));
  CHECK(floats_in(state) == std::vector<float>{1, 2, 2, 2});
  state.reset();
  REQUIRE_OK(tenon_app_context_reset(context));
  REQUIRE_OK(tenon_app_context_carried(context, past, state.slot()));
  CHECK(tenon_app_value_kind(state) == TENON_APP_NOTHING);
}

TEST_CASE("an output can stay on its device, and a context serves one thread at a time") {
  const OwnedProgram program =
      c_program("g (float[2] x) => (float[] y) { y = Add(x, x) }", c_runtime("backends = ['foo', 'reference']"));
  OwnedContext context;
  REQUIRE_OK(tenon_app_context_new(program, nullptr, nullptr, 0, context.slot()));
  REQUIRE_OK(tenon_app_context_keep_on_device(context, "y"));
  OwnedValue input = c_floats({1, 2});
  OwnedValue kept;
  Gate gate;
  std::string first;
  std::jthread running([&] {
    const Monitor monitor([&](const NodeEvent& /*event*/) { gate.pass(); });
    first = outcome(tenon_app_context_run(context, nullptr, input.slot(), 1, nullptr, kept.slot(), 1, nullptr));
  });
  gate.await(1);
  CHECK_REFUSED("another thread is using this context", tenon_app_context_reset(context));
  gate.open();
  running.join();
  REQUIRE(first == "ok");
  CHECK(tenon_app_tensor_data(kept) == nullptr);
  OwnedValue fetched;
  REQUIRE_OK(tenon_app_tensor_to_host(kept, fetched.slot()));
  CHECK(floats_in(fetched) == std::vector<float>{2, 4});
}

TEST_CASE("a cancellation stops a run before it starts, from another thread, or at its time") {
  const OwnedProgram endless = c_program(R"(g (float[1] x) => (float[] y) <bool yes = {1}> {
    y = Loop<body = turn (int64 i, bool go, float[1] a) => (bool go, float[1] b) { b = Neg(a) }>("", yes, x) })");
  const OwnedProgram brief = c_program("g (float[1] x) => (float[] y) { y = Neg(x) }");
  const OwnedValue input = c_floats({1});
  for (const std::uint64_t milliseconds : {0, 5}) {
    OwnedCancellation cancellation;
    OwnedValue output;
    REQUIRE_OK(tenon_app_cancellation_new(cancellation.slot()));
    tenon_app_cancellation_cancel(cancellation, UINT64_MAX);
    tenon_app_cancellation_cancel(cancellation, 1'000'000'000);
    REQUIRE_OK(run_one(brief, input, output, cancellation));
    const std::jthread canceller(tenon_app_cancellation_cancel, *cancellation.slot(), milliseconds);
    for (const OwnedProgram* program : {&endless, &brief}) {
      CHECK(outcome(run_one(*program, input, output, cancellation)).starts_with("4: "));
    }
    REQUIRE_OK(run_one(brief, input, output));
  }
}

TEST_CASE("the log's user data is released with the last thing that could log") {
  struct Log {
    std::string lines;
    int releases = 0;
  } log;
  const auto write = [](void* user, std::int32_t level, const char* message) {
    static_cast<Log*>(user)->lines += std::to_string(level) + " " + message;
  };
  OwnedConfig config;
  OwnedRuntime runtime;
  CHECK_REFUSED(R"(line 1: thread: unknown key; did you mean "threads"?)",
                tenon_app_config_new("thread = 1", nullptr, config.slot()));
  REQUIRE_OK(tenon_app_config_new("backends = 'reference'\nplacement.nodes.x = 'reference'", "/", config.slot()));
  REQUIRE_OK(tenon_app_config_set_log(config, write, &log, [](void* user) { ++static_cast<Log*>(user)->releases; }));
  REQUIRE_OK(tenon_app_runtime_new(config, runtime.slot()));
  config.reset();
  OwnedProgram program = c_program("g (float x) => (float y) { y = Neg(x) }", runtime);
  runtime.reset();
  CHECK(log.lines == R"(2 the placement pattern "x" matches no node)");
  CHECK(log.releases == 0);
  program.reset();
  CHECK(log.releases == 1);
}

}  // namespace
}  // namespace tenon::testing
