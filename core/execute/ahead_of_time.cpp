#include "core/execute/ahead_of_time.hpp"

#include "core/execute/handles.hpp"

namespace tenon {

Runtime compiling_runtime(Config config) {
  return RuntimeAccess::runtime(std::make_shared<Platform>(std::move(config), Purpose::compile));
}

CompileSummary compile_ahead(const Program& program, std::span<const Value> inputs) {
  ExecutionContext context(RuntimeAccess::model(program));
  const std::deque<Segment>& segments = context.executor_for(inputs).compiled().main->segments();
  if (!segments.front().is_core) {
    const auto stop_at_first_plan = observe({.on_plan = [](const auto&...) { return false; }});
    std::vector<Value> outputs(context.model->outputs().size());
    context.run(inputs, outputs);
  }
  return {context.model->platform()->compile_cache.compiled_count(), segments.size() == 1};
}

}  // namespace tenon
