// Kernels as C++ classes: the four steps of abi/kernel.h, with ownership and exceptions handled.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "tenon/abi/kernel.h"
#include "tenon/kit/call.hpp"

namespace tenon::kit {

/// A kernel made ready for one set of sizes. Many threads may run it at once.
class Prepared {
 public:
  virtual ~Prepared() = default;
  virtual void run(const Call& call) const = 0;
};

/// A kernel's state for one node, which all sizes share. It outlives what it prepares.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// Calls `unsupported` to decline these sizes.
  virtual std::unique_ptr<Prepared> prepare(const Preparation& preparation) = 0;
};

/// Wraps a callable that takes a Call, so that `prepare` can return a lambda.
template <typename Run>
std::unique_ptr<Prepared> prepared(Run body) {
  class Closure final : public Prepared {
   public:
    explicit Closure(Run closure) : closure_(std::move(closure)) {}
    void run(const Call& call) const override { closure_(call); }

   private:
    Run closure_;
  };
  return std::make_unique<Closure>(std::move(body));
}

/// Why a kernel cannot take a node; empty if it can.
using Refusal = std::string;

/// How a kernel takes nodes. Set one of `create`, `prepare` and `run`: the first step that it needs.
struct KernelSteps {
  std::function<Refusal(Node)> supports = nullptr;
  /// `backend` is the plugin's started Backend, or null.
  std::function<std::unique_ptr<Kernel>(Node, void* backend)> create = nullptr;
  std::function<std::unique_ptr<Prepared>(const Preparation&)> prepare = nullptr;
  std::function<void(const Call&)> run = nullptr;
  std::uint64_t flags = 0;
  std::uint64_t host_inputs = 0;
};

/// Calls a kernel's `create`, `prepare` or `run`, and lets its exception through.
using StepScope = void (*)(const std::function<void()>& step);

namespace detail {

[[gnu::visibility("hidden")]] inline constinit std::atomic<StepScope> step_scope = nullptr;

template <typename Step>
tenon_status guard_step(tenon_error* error, const Step& step) {
  const StepScope scope = step_scope.load(std::memory_order_relaxed);
  return guard(error, [&] { scope != nullptr ? scope(std::cref(step)) : step(); });
}

/// Refuses steps of which one would never be called.
inline void require_one_entry(const KernelSteps& steps, const std::string& name) {
  if ((steps.run && (steps.prepare || steps.create)) || (steps.prepare && steps.create)) {
    invalid("the kernel for ", name, " sets more than one of create, prepare and run; set only the first that it ",
            "needs, which returns the next");
  }
}

template <typename Made>
std::unique_ptr<Made> require_made(std::unique_ptr<Made> made, const char* step) {
  if (!made) {
    failed("the kernel's ", step, " returned null; to decline, call kit::unsupported");
  }
  return made;
}

inline tenon_status supports(void* user, void* /*backend*/, const tenon_node* node, tenon_error* error) {
  Refusal refusal;
  const tenon_status status = guard(error, [&] { refusal = static_cast<KernelSteps*>(user)->supports(Node(node)); });
  return refusal.empty() ? status : error->report(error, TENON_UNSUPPORTED, refusal.c_str());
}

inline tenon_status create(void* user, void* backend, const tenon_node* node, void** state, tenon_error* error) {
  return guard_step(error, [&] {
    *state = require_made(static_cast<KernelSteps*>(user)->create(Node(node), backend), "create").release();
  });
}

/// What the host keeps for one set of sizes.
struct PreparedSteps {
  std::unique_ptr<Prepared> prepared;
  AfterRun after_run = nullptr;
};

/// `Preparer` is a Kernel or KernelSteps.
template <typename Preparer>
tenon_status prepare(void* preparer, tenon_preparation* preparation, void** result, tenon_error* error) {
  return guard_step(error, [&] {
    auto steps = std::make_unique<PreparedSteps>();
    steps->prepared =
        require_made(static_cast<Preparer*>(preparer)->prepare({preparation, error, &steps->after_run}), "prepare");
    *result = steps.release();
  });
}

inline tenon_status run_prepared(const tenon_call* call, tenon_error* error) {
  return guard_step(error, [&] {
    const auto& steps = *static_cast<const PreparedSteps*>(call->prepared);
    steps.prepared->run({call, error});
    if (steps.after_run != nullptr) {
      steps.after_run({call, error});
    }
  });
}

inline tenon_status run_steps(const tenon_call* call, tenon_error* error) {
  return guard_step(error, [&] { static_cast<const KernelSteps*>(call->state)->run({call, error}); });
}

/// The ABI's table for steps that outlive it.
inline tenon_kernel kernel_table(KernelSteps& steps) {
  tenon_kernel table{};
  table.size = sizeof table;
  table.flags = steps.flags;
  table.host_inputs = steps.host_inputs;
  table.user = &steps;
  table.supports = steps.supports ? supports : nullptr;
  if (steps.create) {
    table.create = create;
    table.destroy = [](void* state) { delete static_cast<Kernel*>(state); };
  }
  if (steps.create || steps.prepare) {
    table.prepare = steps.create ? prepare<Kernel> : prepare<KernelSteps>;
    table.release = [](void* result) { delete static_cast<PreparedSteps*>(result); };
    table.run = run_prepared;
  } else if (steps.run) {
    table.run = run_steps;
  }
  return table;
}

}  // namespace detail

/// Has the steps of all this plugin's kernels, those of its fusions too, called through `scope`. It is for a driver
/// that keeps state in the calling thread, such as a current device, which the caller must get back.
inline void set_step_scope(StepScope scope) { detail::step_scope = scope; }

}  // namespace tenon::kit
