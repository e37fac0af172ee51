// What the public handles Runtime, Program and Context hold, and the core's access to it.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "core/execute/execution_context.hpp"
#include "core/onnx/model_files.hpp"

namespace tenon {

using detail::RuntimeAccess;

struct Runtime::State {
  std::shared_ptr<Platform> platform;
  Attachments attachments;
};

struct Context::State : ExecutionContext {
  using ExecutionContext::ExecutionContext;
};

struct Program::State {
  std::shared_ptr<const Model> model;
  /// What it was loaded from; empty unless that was a file.
  ModelFiles files;
  /// The Contexts of Program::run: as many as there have been callers at once. Under a BriefLock of this state.
  std::vector<Context> idle;
  std::atomic<std::uint64_t> calls = 0;
  /// Caches, which trim_memory drops.
  Attachments attachments;
};

struct detail::RuntimeAccess {
  static Platform& platform(const Runtime& runtime) { return *runtime.state_->platform; }
  static Program load(const Runtime& runtime, Graph graph) { return load(runtime.state_->platform, std::move(graph)); }
  static Program load(std::shared_ptr<const Platform> platform, Graph graph, SourceWriter write_source = {}) {
    return Program(std::make_shared<Program::State>(
        std::make_shared<Model>(std::move(platform), std::move(graph), std::move(write_source))));
  }
  static const std::shared_ptr<const Model>& model(const Program& program) { return program.state_->model; }
  static auto& state(Context& context) { return *context.state_; }
  static auto& state(const Program& program) { return *program.state_; }
  static auto& state(const Runtime& runtime) { return *runtime.state_; }
  static Runtime runtime(std::shared_ptr<Platform> platform) {
    return {std::in_place, std::make_shared<Runtime::State>(std::move(platform))};
  }
};

}  // namespace tenon
