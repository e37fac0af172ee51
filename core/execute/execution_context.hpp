// The inside of a Context, like TensorRT's IExecutionContext: all that changes when one thread runs a model.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "core/execute/model.hpp"

namespace tenon {

struct ExecutionContext {
  explicit ExecutionContext(std::shared_ptr<const Model> loaded)
      : model(std::move(loaded)), workspace(model->platform()), stays_on_device(model->outputs().size()) {}

  /// Comes before the first run.
  void carry(const Carry& pairs);
  /// The executor of the variant that serves these inputs, with their symbols bound.
  Executor& executor_for(std::span<const Value> inputs, const std::vector<bool>& chosen = {});
  /// `chosen` is as in a Variant. The outputs that it leaves out must be nothing, and come to hold no meaning.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const std::vector<bool>& chosen = {});

  /// Whether this process was forked during another thread's run, which left everything here half changed.
  bool is_torn() const { return running_in != 0 && running_in != fork_generation(); }
  void require_whole() const;

  /// The fork generation of the process in which a run is under way, or 0.
  std::atomic<std::uint32_t> running_in = 0;
  std::shared_ptr<const Model> model;
  Workspace workspace;
  std::unique_ptr<CarriedState> carried;  ///< Null if nothing is.
  std::list<Executor> executors;          ///< One per variant, the last used first.
  std::vector<bool> stays_on_device;

 private:
  /// `placed` is the model, or one of its stand-ins.
  Executor& executor_for(const Model& placed, std::span<const Value> inputs, const std::vector<bool>& chosen);
  void run_on(const Model& placed, std::span<const Value> inputs, std::span<Value> outputs,
              const std::vector<bool>& chosen);
  void run_with_failover(std::span<const Value> inputs, std::span<Value> outputs, const std::vector<bool>& chosen);
};

}  // namespace tenon
