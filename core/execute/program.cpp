#include "tenon/program.hpp"

#include <algorithm>

#include "core/execute/feeds.hpp"
#include "core/execute/runtime_state.hpp"
#include "core/execute/watch.hpp"
#include "core/graph/limit_checks.hpp"
#include "core/loader/float_mode.hpp"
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

bool overrides(const Model& model, std::span<const Value> inputs, std::size_t position) {
  return model.inputs()[position].has_default && !inputs[position].is_nothing();
}

/// A model that declares no rank for an input is held to the limit only here.
void check_ranks(const Model& model, std::span<const Value> inputs) {
  const Limits& limits = model.platform()->config.limits;
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    try {
      for (const Tensor& tensor : tensors_in(inputs[position])) {
        check_rank(tensor.shape().size(), limits);
      }
    } catch (const Error& fault) {
      throw located(fmt::format("input \"{}\"", model.inputs()[position].name), fault);
    }
  }
}

}  // namespace

Executor& Context::State::executor_for(std::span<const Value> inputs) {
  for (const bool makes_assumptions : {true, false}) {
    const auto serves = [&](const Executor& executor) {
      const Variant& variant = executor.compiled().variant;
      bool is_same = variant.makes_assumptions == makes_assumptions;
      for (std::size_t position = 0; is_same && position < inputs.size(); ++position) {
        is_same = overrides(*model, inputs, position) == variant.overridden.contains(position);
      }
      return is_same;
    };
    if (const auto known = std::ranges::find_if(executors, serves); known != executors.end()) {
      executors.splice(executors.begin(), executors, known);
    } else {
      Variant variant{{}, makes_assumptions};
      for (std::size_t position = 0; position < inputs.size(); ++position) {
        if (overrides(*model, inputs, position)) {
          variant.overridden.insert(position);
        }
      }
      executors.emplace_front(model->compiled(variant), workspace);
      if (executors.size() > most_variants + 1) {
        executors.pop_back();
      }
    }
    if (match_feeds(executors.front().compiled(), inputs, executors.front().bindings())) {
      break;
    }
  }
  return executors.front();
}

void Context::State::require_whole() const {
  if (is_torn()) {
    failed("another thread was running this Context when the process was forked; make a new one");
  }
}

void Context::State::run(std::span<const Value> inputs, std::span<Value> outputs) {
  require_whole();
  running_in = fork_generation();
  const std::unique_ptr<State, void (*)(State*)> end_of_run(this, [](State* state) { state->running_in = 0; });
  if (inputs.size() != model->inputs().size() || outputs.size() != model->outputs().size()) {
    invalid("the model has {} inputs and {} outputs, but was given {} and {}", model->inputs().size(),
            model->outputs().size(), inputs.size(), outputs.size());
  }
  if (model->platform()->compile_cache.is_ahead_of_time != 0) {
    invalid("a program that was loaded for compiling cannot run");
  }
  check_ranks(*model, inputs);
  Executor& executor = executor_for(inputs);
  const FloatModeScope float_mode_scope(model->platform()->config.flush_denormals);
  const Watched watch(thread_watch());
  workspace.set_watch(watch.get());
  executor.run(inputs, outputs, stays_on_device, watchers);
}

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
    state_->run(by_position, results);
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

}  // namespace tenon
