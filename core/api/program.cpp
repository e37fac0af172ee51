#include "tenon/program.hpp"

#include "core/execute/handles.hpp"
#include "core/onnx/import.hpp"

namespace tenon {
namespace {

/// Keeps the promise that every fault is an Error.
template <typename Body>
auto with_errors_only(const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    failed("out of memory");
  } catch (const std::length_error&) {
    failed("out of memory");
  }
}

}  // namespace

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&&) noexcept = default;

Context& Context::operator=(Context&& other) noexcept {
  std::swap(state_, other.state_);
  return *this;
}

Context::~Context() {
  if (state_ && state_->is_torn()) {
    std::ignore = state_.release();
  }
}

void Context::run(std::span<const Value> inputs, std::span<Value> outputs) {
  if (state_->model->platform()->compile_cache.is_ahead_of_time != 0) {
    invalid("a program that was loaded for compiling cannot run");
  }
  with_errors_only([&] { state_->run(inputs, outputs); });
}

Values Context::run(const Values& inputs) {
  return with_errors_only([&] {
    const Model& model = *state_->model;
    std::vector<Value> by_position(model.inputs().size());
    for (const auto& [name, value] : inputs) {
      by_position[model.input_position(name)] = value;
    }
    std::vector<Value> results(model.outputs().size());
    run(by_position, results);
    Values outputs;
    for (std::size_t position = 0; position < results.size(); ++position) {
      outputs.emplace(model.outputs()[position].name, std::move(results[position]));
    }
    return outputs;
  });
}

void Context::keep_on_device(std::string_view output) {
  state_->stays_on_device[state_->model->output_position(output)] = true;
}

void Context::reset() {
  state_->require_whole();
  state_->workspace.reset(0);
}

const std::vector<ValueInfo>& Program::inputs() const { return state_->model->inputs(); }
const std::vector<ValueInfo>& Program::outputs() const { return state_->model->outputs(); }

Context Program::make_context() const {
  return with_errors_only([&] { return Context(std::make_unique<Context::State>(state_->model)); });
}

Values Program::run(const Values& inputs) const {
  Context context = [&] {
    if (const BriefLock lock(state_.get()); !state_->idle.empty()) {
      Context idle = std::move(state_->idle.back());
      state_->idle.pop_back();
      return idle;
    }
    return make_context();
  }();
  context.state_->workspace.reset(state_->calls++);
  Values outputs = context.run(inputs);
  const BriefLock lock(state_.get());
  with_errors_only([&] { state_->idle.push_back(std::move(context)); });
  return outputs;
}

Runtime::Runtime(Config config)
    : state_(with_errors_only([&] { return std::make_shared<State>(std::make_shared<Platform>(std::move(config))); })) {
}

Program Runtime::load(const std::filesystem::path& model) const {
  try {
    return with_errors_only([&] {
      const Platform& platform = *state_->platform;
      ModelFiles files{platform.config.map_model_files ? FileAccess::map : FileAccess::snapshot};
      Program program =
          RuntimeAccess::load(*this, import_onnx(model, platform.plugins.operators(), platform.config.limits, files));
      program.state_->files = std::move(files);
      return program;
    });
  } catch (const Error& fault) {
    throw located(model.string(), fault);
  }
}

Program Runtime::load_bytes(std::string_view model) const {
  return with_errors_only([&] {
    return RuntimeAccess::load(
        *this, import_onnx_bytes(model, state_->platform->plugins.operators(), state_->platform->config.limits));
  });
}

void trim_memory(Context& context) {
  ExecutionContext& state = RuntimeAccess::state(context);
  state.require_whole();
  state.executors.clear();
  state.workspace.trim();
}

void trim_memory(const Program& program) {
  auto& state = RuntimeAccess::state(program);
  std::vector<Context> idle;  // They are freed once the lock has been given up.
  {
    const BriefLock lock(&state);
    idle.swap(state.idle);
  }
  state.attachments.clear();
  state.model->trim();
}

}  // namespace tenon
