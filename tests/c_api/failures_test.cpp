// Each allocation of an app's whole course fails in turn. It must get an error, and nothing may leak.
#include <array>

#include "tests/c_api/owned.hpp"
#include "tests/hardening/failures.hpp"

namespace tenon::testing {
namespace {

/// Returns the first error. It allocates nothing itself.
tenon_app_error* use_everything(const tenon_app_runtime* runtime, const std::string& model, int& loans) {
  const auto give_back = [](void* count) { --*static_cast<int*>(count); };
  tenon_app_error* error = nullptr;
  const auto works = [&](tenon_app_error* result) { return (error = result) == nullptr; };
  const auto lends = [&](tenon_app_error* result) { return works(result) && ++loans > 0; };
  OwnedConfig config;
  OwnedOptions options;
  OwnedProgram program;
  OwnedContext context;
  OwnedCancellation cancellation;
  std::array<OwnedValue, 7> values;
  auto& [x, keys, map, maps, item, y, state] = values;
  std::array<float, 1> memory{2};
  const std::int64_t size = 1;
  const char* const name = "a name that is too long to be kept inside a string";
  const std::array<const char*, 3> names{"x", "next", "y"};
  std::ignore =
      works(tenon_app_config_new("", nullptr, config.slot())) &&
      lends(tenon_app_config_set_log(
          config, [](void*, std::int32_t, const char*) {}, &loans, give_back)) &&
      works(tenon_app_config_apply_environment(config)) &&
      lends(tenon_app_tensor_borrow(TENON_APP_FLOAT32, &size, 1, memory.data(), 4, &loans, give_back, x.slot())) &&
      works(tenon_app_strings_new(&size, 1, &name, nullptr, 1, keys.slot())) &&
      works(tenon_app_map_new(keys, x, map.slot())) &&
      works(tenon_app_sequence_new(TENON_APP_MAP_SEQUENCE, map.slot(), 1, maps.slot())) &&
      works(tenon_app_sequence_item(maps, 0, item.slot())) && works(tenon_app_load_options_new(options.slot())) &&
      works(tenon_app_load_options_add_buffer(options, name, memory.data(), 4)) &&
      works(tenon_app_load_options_add_initializer(options, "w", x)) &&
      works(tenon_app_program_load_bytes(runtime, model.data(), model.size(), options, program.slot())) &&
      works(tenon_app_cancellation_new(cancellation.slot())) &&
      works(tenon_app_context_new(program, &names[1], names.data(), 1, context.slot())) &&
      works(tenon_app_context_run(context, names.data(), x.slot(), 1, &names[2], y.slot(), 1, cancellation)) &&
      works(tenon_app_context_carried(context, "x", state.slot()));
  return error;
}

TEST_CASE("running out of memory is an error, wherever it happens") {
  const OwnedRuntime runtime = c_runtime();
  const std::string model = model_bytes(R"(g (float[1] x) => (float[] next, float[] y, float[] z) <float[1] w = {1}> {
    next = Add(x, w) y = Neg(x) z = Identity(x) })");
  int loans = 0;
  REQUIRE_OK(use_everything(runtime, model, loans));
  for (const bool is_lasting : {false, true}) {
    bool has_failed = true;
    for (std::int64_t spared = 0; has_failed; ++spared) {
      const std::int64_t blocks = live_blocks();
      allocations.start(spared, is_lasting);
      tenon_app_error* error = use_everything(runtime, model, loans);
      has_failed = allocations.stop();
      const bool is_told = error == nullptr || (tenon_app_error_status(error) == TENON_APP_FAILED && has_failed);
      tenon_app_error_free(error);
      const std::int64_t leaked = live_blocks() - blocks;
      REQUIRE_MESSAGE((is_told && leaked == 0 && loans == 0), "failure ", spared, " leaks ", leaked);
    }
  }
}

}  // namespace
}  // namespace tenon::testing
