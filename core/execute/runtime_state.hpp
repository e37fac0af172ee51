// What the public Runtime, Program and Context hold.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <vector>

#include "core/execute/model.hpp"
#include "core/onnx/model_files.hpp"

namespace tenon {

using detail::RuntimeAccess;
using detail::Session;

struct ProgramRoutines;

struct Runtime::State {
  std::shared_ptr<Platform> platform;
  /// Made by the first eager call.
  std::shared_ptr<Session> session;
};

struct Context::State {
  explicit State(std::shared_ptr<const Model> loaded)
      : model(std::move(loaded)), workspace(model->platform()), stays_on_device(model->outputs().size()) {}

  /// The executor of the variant that serves these inputs, with their symbols bound.
  Executor& executor_for(std::span<const Value> inputs);
  void run(std::span<const Value> inputs, std::span<Value> outputs);

  /// Throws in the child of a fork that interrupted another thread's run, since the state is then half changed.
  void require_whole() const;
  bool is_torn() const { return running_in != 0 && running_in != fork_generation(); }

  /// The fork generation of the process in which a run is under way, or 0.
  std::atomic<std::uint32_t> running_in = 0;
  std::shared_ptr<const Model> model;
  Workspace workspace;
  std::list<Executor> executors;  ///< One per variant, the last used first.
  std::vector<bool> stays_on_device;
  Watchers watchers;
};

struct Program::State {
  std::shared_ptr<const Model> model;
  /// What it was loaded from; empty unless that was a file.
  ModelFiles files;
  /// The Contexts of Program::run: as many as there have been callers at once. Under a BriefLock of this state.
  std::vector<Context> idle;
  std::atomic<std::uint64_t> calls = 0;
  /// What eager calls of the Program keep.
  std::shared_ptr<ProgramRoutines> routines;
  /// The Programs that compute its gradients, by what they were asked for.
  RecentCache<std::string, Program> derived{most_variants};
};

struct detail::RuntimeAccess {
  static Platform& platform(const Runtime& runtime) { return *runtime.state_->platform; }
  static void replace_platform(Runtime& runtime, std::shared_ptr<Platform> other) {
    runtime.state_->platform = std::move(other);
  }
  static Program load(const Runtime& runtime, Graph graph) { return load(runtime.state_->platform, std::move(graph)); }
  static Program load(std::shared_ptr<const Platform> platform, Graph graph, SourceWriter write_source = {}) {
    return Program(std::make_shared<Program::State>(
        std::make_shared<Model>(std::move(platform), std::move(graph), std::move(write_source))));
  }
  static const std::shared_ptr<const Model>& model(const Program& program) { return program.state_->model; }
  static auto& state(Context& context) { return *context.state_; }
  static auto& state(const Program& program) { return *program.state_; }
  static auto& state(const Runtime& runtime) { return *runtime.state_; }
  static Runtime runtime(std::shared_ptr<Platform> platform, std::shared_ptr<Session> session) {
    return {std::in_place, std::make_shared<Runtime::State>(std::move(platform), std::move(session))};
  }
};

}  // namespace tenon
