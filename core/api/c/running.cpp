// Runs, contexts and cancellation.
#include <algorithm>
#include <optional>

#include "core/api/c/handles.hpp"
#include "tenon/cancellation.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

using SteadyClock = tenon_app_cancellation::Clock;
static_assert(std::atomic<SteadyClock::time_point>::is_always_lock_free, "a signal handler may cancel");

/// The inputs or the outputs of a run, as the caller lists them.
struct Operands {
  /// Null if they go by position.
  const char* const* names;
  std::span<const tenon_app_value* const> handles;
  const std::vector<ValueInfo>& of_model;
  const char* role;

  std::string_view name(std::size_t index) const {
    return names != nullptr ? required(names[index], "a name") : std::string_view(of_model[index].name);
  }

  Values by_name() const {
    if (names == nullptr && handles.size() > of_model.size()) {
      refuse("the model has " + std::to_string(of_model.size()) + " " + role + "s, but was given " +
             std::to_string(handles.size()));
    }
    Values values;
    for (std::size_t index = 0; index < handles.size(); ++index) {
      const tenon_app_value* handle = handles[index];
      const auto [entry, is_new] = values.emplace(name(index), handle != nullptr ? handle->value : Value());
      // A model may list one output twice.
      if (!is_new && (handle != nullptr || !entry->second.is_nothing())) {
        refuse(role + (" \"" + entry->first) + "\" is given twice");
      }
    }
    return values;
  }
};

template <typename Runner>
void run_cancellably(Runner& runner, const Values& inputs, Values& outputs, const tenon_app_cancellation* token) {
  std::optional<Cancellation> cancellation;
  if (token != nullptr) {
    cancellation.emplace([token] { return SteadyClock::now() >= token->deadline.load(); });
  }
  try {
    runner.run_into(inputs, outputs);
  } catch (const Error& fault) {
    if (cancellation && cancellation->is_cancelled()) {
      throw Cancelled(fault);
    }
    throw;
  }
}

template <typename Runner>
void run_on(Runner& runner, const Program& program, const Carry& carry, const char* const* input_names,
            std::span<const tenon_app_value* const> inputs, const char* const* output_names,
            std::span<tenon_app_value*> outputs, const tenon_app_cancellation* token) {
  const Operands chosen{output_names, outputs, program.outputs(), "output"};
  Values results = chosen.by_name();
  const bool has_repeats = results.size() < outputs.size();
  if (output_names == nullptr) {
    // These only hold the places of the outputs after them.
    std::erase_if(results,
                  [&](const auto& result) { return carry.contains(result.first) && result.second.is_nothing(); });
  }
  // The handles are made first, so that a run which has changed a context's state does not lose its results.
  std::vector<std::unique_ptr<tenon_app_value>> fresh(outputs.size());
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index] == nullptr) {
      fresh[index] = std::make_unique<tenon_app_value>();
    } else if (!outputs[index]->value.is_tensor()) {
      refuse("output \"" + std::string(chosen.name(index)) + "\" must be given as a tensor or as NULL");
    }
  }
  run_cancellably(runner, Operands{input_names, inputs, program.inputs(), "input"}.by_name(), results, token);

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const auto found = results.find(chosen.name(index));
    if (found == results.end()) {
      continue;
    }
    Value& result = found->second;
    if (fresh[index]) {
      fresh[index]->value = has_repeats ? Value(result) : std::move(result);
    } else if (result.tensor().dtype() == DType::string) {
      outputs[index]->value = std::move(result);  // Strings are replaced, and not written to.
    }
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (fresh[index] && !fresh[index]->value.is_nothing()) {
      outputs[index] = fresh[index].release();
    }
  }
}

/// Makes a second thread's use of a context an error, where it would corrupt memory.
class ContextUse {
 public:
  explicit ContextUse(tenon_app_context* context) : context_(required(context, "context")) {
    if (context_->is_in_use.test_and_set(std::memory_order_acquire)) {
      refuse("another thread is using this context; give each thread its own");
    }
  }
  ContextUse(const ContextUse&) = delete;
  ContextUse& operator=(const ContextUse&) = delete;
  ~ContextUse() { context_->is_in_use.clear(std::memory_order_release); }

  Context& operator*() const { return context_->context; }
  Context* operator->() const { return &context_->context; }

 private:
  tenon_app_context* context_;
};

}  // namespace

tenon_app_error* tenon_app_cancellation_new(tenon_app_cancellation** made) {
  return making(made, [] { return SteadyClock::time_point::max(); });
}

void tenon_app_cancellation_cancel(tenon_app_cancellation* cancellation, uint64_t after_milliseconds) {
  // A longer time could overflow the clock.
  constexpr std::chrono::milliseconds longest = std::chrono::years(100);
  if (cancellation == nullptr || std::cmp_greater(after_milliseconds, longest.count())) {
    return;
  }
  const SteadyClock::time_point deadline = SteadyClock::now() + std::chrono::milliseconds(after_milliseconds);
  SteadyClock::time_point known = cancellation->deadline;
  while (deadline < known && !cancellation->deadline.compare_exchange_weak(known, deadline)) {
  }
}

void tenon_app_cancellation_free(tenon_app_cancellation* cancellation) { delete cancellation; }

tenon_app_error* tenon_app_program_run(const tenon_app_program* program, const char* const* input_names,
                                       const tenon_app_value* const* inputs, size_t input_count,
                                       const char* const* output_names, tenon_app_value** outputs, size_t output_count,
                                       const tenon_app_cancellation* cancellation) {
  return guarded([&] {
    const Program& loaded = required(program, "program")->program;
    run_on(loaded, loaded, {}, input_names, array_of(inputs, input_count, "inputs"), output_names,
           array_of(outputs, output_count, "outputs"), cancellation);
  });
}

tenon_app_error* tenon_app_context_new(const tenon_app_program* program, const char* const* carried_outputs,
                                       const char* const* carried_inputs, size_t count, tenon_app_context** made) {
  return guarded([&] {
    required(made, "made");
    const std::span<const char* const> outputs = array_of(carried_outputs, count, "carried_outputs");
    const std::span<const char* const> inputs = array_of(carried_inputs, count, "carried_inputs");
    Carry carry;
    for (std::size_t index = 0; index < count; ++index) {
      if (!carry.emplace(required(outputs[index], "a name"), required(inputs[index], "a name")).second) {
        refuse("output \"" + std::string(outputs[index]) + "\" is carried twice");
      }
    }
    Context context = required(program, "program")->program.make_context(carry);
    *made = new tenon_app_context{program->program, std::move(carry), std::move(context)};
  });
}

tenon_app_error* tenon_app_context_run(tenon_app_context* context, const char* const* input_names,
                                       const tenon_app_value* const* inputs, size_t input_count,
                                       const char* const* output_names, tenon_app_value** outputs, size_t output_count,
                                       const tenon_app_cancellation* cancellation) {
  return guarded([&] {
    const ContextUse use(context);
    run_on(*use, context->program, context->carry, input_names, array_of(inputs, input_count, "inputs"), output_names,
           array_of(outputs, output_count, "outputs"), cancellation);
  });
}

tenon_app_error* tenon_app_context_carried(tenon_app_context* context, const char* input, tenon_app_value** made) {
  return guarded([&] {
    required(made, "made");
    Value carried = ContextUse(context)->carried(required(input, "input"));
    *made = carried.is_nothing() ? nullptr : new tenon_app_value{std::move(carried)};
  });
}

tenon_app_error* tenon_app_context_keep_on_device(tenon_app_context* context, const char* output) {
  return guarded([&] { ContextUse(context)->keep_on_device(required(output, "output")); });
}

tenon_app_error* tenon_app_context_reset(tenon_app_context* context) {
  return guarded([&] { ContextUse(context)->reset(); });
}

void tenon_app_context_free(tenon_app_context* context) { delete context; }
