#include "cli/plugin_check/carried_calls.hpp"

#include "cli/plugin_check/runs.hpp"
#include "cli/plugin_check/trial.hpp"
#include "core/observe/watch.hpp"

namespace tenon::cli {
namespace {

/// The first call makes room, and the later ones use it.
constexpr int carried_call_count = 3;

class CarriedCalls {
 public:
  CarriedCalls(const Program& program, const Carry& carry, Context context, Feed feed)
      : program_(program), carry_(carry), context_(std::move(context)), by_hand_(feed), fed_(std::move(feed)) {}

  void run() {
    for (int call = 1; call <= carried_call_count; ++call) {
      // The state may outgrow another input, such as a mask.
      const auto expected = unless_refused(true, [&] { return run_case(program_, by_hand_); });
      if (!expected) {
        return;
      }
      std::vector<Value> outputs = call_with_state();
      for (const auto& [output, input] : carry_) {
        outputs[program_.output_position(output)] = context_.carried(input);
      }
      require_same(outputs, *expected, fmt::format("differs in call {} of a Context that carries its state", call));
      move_on(*expected);
    }
    fail_one_call();
  }

 private:
  std::vector<Value> call_with_state() {
    std::vector<Value> outputs(program_.outputs().size());
    context_.run(fed_, outputs);
    return outputs;
  }

  /// New floats for the other inputs, since writing the same ones again would hide a missing write.
  void move_on(const std::vector<Value>& outputs) {
    for (Value& value : by_hand_) {
      if (value.is_tensor() && is_float(value.tensor().dtype())) {
        value = as_tensor(random_elements(value.tensor().dtype(), value.tensor().shape(), random_));
      }
    }
    fed_ = by_hand_;
    for (const auto& [output, input] : carry_) {
      by_hand_[program_.input_position(input)] = outputs[program_.output_position(output)];
      fed_[program_.input_position(input)] = Value();
    }
  }

  void fail_one_call() {
    const Values before = context_.carried();
    const auto fail_after_appending = [](const StepEvent& event) {
      const auto appends = [](const PreparedKernel::Output& output) { return output.past.has_value(); };
      if (event.step != nullptr && event.step->kernel && std::ranges::any_of(event.step->kernel->outputs(), appends)) {
        unsupported("the check ends this call");
      }
    };
    const auto observer = observe({.on_step = fail_after_appending});
    if (unless_refused(true, [&] { return call_with_state(); })) {
      return;
    }
    for (const auto& [input, value] : context_.carried()) {
      if (const std::optional<std::string> how = mismatch(value, before.at(input), 0)) {
        invalid("it overwrites carried state without `preserve`, so a call that fails is not undone: {}", *how);
      }
    }
  }

  const Program& program_;
  const Carry& carry_;
  Context context_;
  /// The next call's inputs, with the state and without it.
  Feed by_hand_;
  Feed fed_;
  Random random_{4};
};

}  // namespace

void check_carried_calls(const Program& program, const Carry& carry, const Feed& first_feed) {
  // A model of fixed sizes cannot take its longer output back.
  if (std::optional<Context> context = unless_refused(true, [&] { return program.make_context(carry); })) {
    CarriedCalls(program, carry, std::move(*context), fresh_copy(first_feed)).run();
  }
}

}  // namespace tenon::cli
