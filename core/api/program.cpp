#include "tenon/program.hpp"

#include <algorithm>

#include "core/api/entry.hpp"
#include "core/execute/handles.hpp"
#include "core/isolation/isolate.hpp"
#include "core/onnx/import.hpp"

namespace tenon {
namespace {

/// Lends one of the Program's idle Contexts to a run. A Context whose run throws is dropped.
template <typename Run>
void with_own_context(const Program& program, const Run& run) {
  auto& state = RuntimeAccess::state(program);
  Context context = [&] {
    if (const BriefLock lock(&state); !state.idle.empty()) {
      Context idle = std::move(state.idle.back());
      state.idle.pop_back();
      return idle;
    }
    return program.make_context();
  }();
  RuntimeAccess::state(context).workspace.reset(state.calls++);
  run(context);
  const BriefLock lock(&state);
  with_errors_only([&] { state.idle.push_back(std::move(context)); });
}

void run_context(ExecutionContext& context, std::span<const Value> inputs, std::span<Value> outputs,
                 const std::vector<bool>& chosen) {
  if (context.model->platform()->compile_cache.is_ahead_of_time != 0) {
    invalid("a program that was loaded for compiling cannot run");
  }
  with_errors_only([&] { context.run(inputs, outputs, chosen); });
}

FileAccess access_of(const Config& config) { return config.map_model_files ? FileAccess::map : FileAccess::snapshot; }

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
  run_context(*state_, inputs, outputs, {});
}

void Context::run(std::span<const Value> inputs, std::span<Value> outputs, const std::vector<bool>& is_chosen) {
  if (is_chosen.size() != outputs.size()) {
    invalid("there are {} flags for {} outputs", is_chosen.size(), outputs.size());
  }
  if (std::find(is_chosen.begin(), is_chosen.end(), false) == is_chosen.end()) {
    run(inputs, outputs);
    return;
  }
  const auto clear_others = [&] {
    for (std::size_t position = 0; position < outputs.size(); ++position) {
      if (!is_chosen[position]) {
        TensorAccess::clear(outputs[position]);
      }
    }
  };
  clear_others();
  run_context(*state_, inputs, outputs, is_chosen);
  clear_others();
}

Values Context::run(const Values& inputs) {
  return with_errors_only([&] {
    const Model& model = *state_->model;
    std::vector<Value> results(model.outputs().size());
    // Nothing may fail once the run has changed the carried state, so the entries are made first.
    Values outputs;
    for (std::size_t position = 0; position < results.size(); ++position) {
      if (!state_->carried || !state_->carried->takes(position)) {
        outputs.try_emplace(model.outputs()[position].name);
      }
    }
    run(inputs_by_position(model, inputs), results);
    for (auto& [name, value] : outputs) {
      value = std::move(results[model.output_position(name)]);
    }
    return outputs;
  });
}

Values Context::run(const Values& inputs, const std::vector<std::string>& outputs) {
  return with_errors_only([&] {
    Values results;
    for (const std::string& name : outputs) {
      results.try_emplace(name);
    }
    run_into(inputs, results);
    return results;
  });
}

void Context::run_into(const Values& inputs, Values& outputs) {
  with_errors_only([&] {
    const Model& model = *state_->model;
    std::vector<Value> results(model.outputs().size());
    std::vector<bool> is_chosen(results.size());
    for (const auto& [name, value] : outputs) {
      const std::size_t position = model.output_position(name);
      if (state_->carried) {
        state_->carried->refuse_to_return(position);
      }
      results[position] = value;
      is_chosen[position] = true;
    }
    run(inputs_by_position(model, inputs), results, is_chosen);
    for (auto& [name, value] : outputs) {
      value = std::move(results[model.output_position(name)]);
    }
  });
}

void Context::keep_on_device(std::string_view output) {
  state_->stays_on_device[state_->model->output_position(output)] = true;
}

Value Context::carried(std::string_view input) const {
  state_->require_whole();
  return with_errors_only([&] {
    const std::size_t position = state_->model->input_position(input);
    if (!state_->carried) {
      invalid("input \"{}\" is not carried", printable(input));
    }
    return state_->carried->copy_of(position, state_->workspace);
  });
}

Values Context::carried() const {
  return with_errors_only([&] {
    Values values;
    for (const auto& pair : state_->carried ? state_->carried->pairs() : std::span<const CarriedState::Pair>()) {
      const std::string& input = state_->model->inputs()[pair.input].name;
      if (Value value = carried(input); !value.is_nothing()) {
        values.emplace(input, std::move(value));
      }
    }
    return values;
  });
}

void Context::reset() {
  state_->require_whole();
  state_->workspace.reset(0);
  if (state_->carried) {
    state_->carried->clear();
  }
}

const std::vector<ValueInfo>& Program::inputs() const { return state_->model->inputs(); }
const std::vector<ValueInfo>& Program::outputs() const { return state_->model->outputs(); }

std::size_t Program::input_position(std::string_view name) const {
  return with_errors_only([&] { return state_->model->input_position(name); });
}

std::size_t Program::output_position(std::string_view name) const {
  return with_errors_only([&] { return state_->model->output_position(name); });
}

Tensor Program::default_value(std::string_view input) const {
  return with_errors_only([&] {
    const Graph& source = state_->model->source();
    const ConstantPtr& elements = source.type(source.inputs[input_position(input)]).constant;
    if (!elements) {
      invalid("input \"{}\" has no default", input);
    }
    return TensorAccess::of(elements).clone();
  });
}

const Metadata& Program::metadata() const {
  static const Metadata none;
  const std::shared_ptr<const Metadata>& imported = state_->model->source().metadata;
  return imported ? *imported : none;
}

Context Program::make_context() const {
  return with_errors_only([&] { return Context(std::make_unique<Context::State>(state_->model)); });
}

Context Program::make_context(const Carry& carry) const {
  Context context = make_context();
  with_errors_only([&] { context.state_->carry(carry); });
  return context;
}

Values Program::run(const Values& inputs) const {
  Values outputs;
  with_own_context(*this, [&](Context& context) { outputs = context.run(inputs); });
  return outputs;
}

Values Program::run(const Values& inputs, const std::vector<std::string>& outputs) const {
  Values results;
  with_own_context(*this, [&](Context& context) { results = context.run(inputs, outputs); });
  return results;
}

void Program::run_into(const Values& inputs, Values& outputs) const {
  with_own_context(*this, [&](Context& context) { context.run_into(inputs, outputs); });
}

Runtime::Runtime(Config config)
    : state_(with_errors_only([&] {
        return std::make_shared<State>(std::make_shared<Platform>(std::move(config), Purpose::run, open_in_worker));
      })) {}

Program Runtime::load(const std::filesystem::path& model) const { return load(model, {}); }

Program Runtime::load(const std::filesystem::path& model, const LoadOptions& options) const {
  try {
    return with_errors_only([&] {
      const Platform& platform = *state_->platform;
      ModelFiles files{access_of(platform.config)};
      Program program = RuntimeAccess::load(
          *this, import_onnx(model, platform.plugins.operators(), platform.config.limits, files, options));
      // With any option, the path alone no longer leads to this Program.
      if (options.external_folder.empty() && options.external_buffers.empty() && options.initializers.empty()) {
        program.state_->files = std::move(files);
      }
      return program;
    });
  } catch (const Error& fault) {
    throw located(model.string(), fault);
  }
}

Program Runtime::load_bytes(std::string_view model) const { return load_bytes(model, {}); }

Program Runtime::load_bytes(std::string_view model, const LoadOptions& options) const {
  return with_errors_only([&] {
    const Platform& platform = *state_->platform;
    return RuntimeAccess::load(*this, import_onnx_bytes(model, platform.plugins.operators(), platform.config.limits,
                                                        options, access_of(platform.config)));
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
