#include "core/execute/ahead_of_time.hpp"

#include "core/execute/runtime_state.hpp"

namespace tenon {

Runtime compiling_runtime(Config config) {
  Runtime runtime(Config{.backends = {}, .threads = 1});
  RuntimeAccess::replace_platform(runtime, std::make_shared<Platform>(std::move(config), Purpose::compile));
  return runtime;
}

CompileSummary compile_ahead(const Program& program, std::span<const Value> inputs) {
  Context context = program.make_context();
  auto& state = RuntimeAccess::state(context);
  Executor& executor = state.executor_for(inputs);
  const std::deque<Segment>& segments = executor.compiled().main->segments();
  if (!segments.front().is_core) {
    std::vector<Value> outputs(program.outputs().size());
    executor.run(inputs, outputs, state.stays_on_device,
                 {.plan = [](std::size_t /*segment*/, const Plan& /*plan*/) { return false; }});
  }
  return {state.model->platform()->compile_cache.compiled_count(), segments.size() == 1};
}

}  // namespace tenon
