#include "core/execute/ahead_of_time.hpp"

#include "core/execute/handles.hpp"

namespace tenon {

Runtime compiling_runtime(Config config, Platform::Isolator isolator) {
  return RuntimeAccess::runtime(std::make_shared<Platform>(std::move(config), Purpose::compile, isolator));
}

CompileSummary compile_ahead(const Program& program, std::span<const Value> inputs) {
  ExecutionContext context(RuntimeAccess::model(program));
  const std::deque<Segment>& segments = context.executor_for(inputs).compiled().main->segments();
  if (!segments.front().is_core) {
    const auto stop_at_first_plan = observe({.on_plan = [](const auto&...) { return false; }});
    std::vector<Value> outputs(context.model->outputs().size());
    context.run(inputs, outputs);
  }
  const Platform& platform = *context.model->platform();
  std::size_t blobs = platform.compile_cache.compiled_count();
  for (const Backend& backend : platform.plugins.backends()) {
    blobs += backend.proxy != nullptr ? backend.proxy->compiled_count() : 0;
  }
  return {blobs, segments.size() == 1};
}

}  // namespace tenon
