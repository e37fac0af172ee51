// A call once its operator, attributes and device are settled, and the layers that it passes through.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "core/eager/array_state.hpp"
#include "core/ops/registry.hpp"

namespace tenon {

using detail::Recorder;

struct Call {
  const std::shared_ptr<Session>& session;
  const Backend* place;  ///< That of every input and given output.
  const Definition& definition;
  /// As the caller gave them, with the training mode: not upgraded, and with no defaults filled in.
  const Attributes& attributes;
  std::span<const Array> inputs;
  /// Whoever serves the call fills in the arrays that are missing and not skipped.
  std::span<Output> outputs;
  std::int64_t opset = 0;
  std::shared_ptr<KeptState> state;
  /// Which stream of random numbers the call gets; by default its device's next.
  std::optional<std::uint64_t> draw;
};

/// Takes a call through every layer: deferring, storage, the engine and the tape.
void make_call(const Call& call);
/// The last layer alone, for arrays that are dense and not deferred. Nothing is recorded.
void call_dense(const Call& call);

/// For calls that the core makes itself: finds the newest definition and the device, then is `make_call`.
/// `device` serves a call with no arrays.
void call_operator(std::string_view domain, std::string_view op, std::span<const Array> inputs,
                   std::span<Output> outputs, const Attributes& attributes = {}, const Device* device = nullptr);

const OpRegistry& operators_of(const Session& session);
const Config& config_of(const Session& session);
Runtime runtime_of(const std::shared_ptr<Session>& session);
std::uint64_t next_draw(Session& session, const Backend* place);

/// The hook by which autodiff puts calls on its tape. It is told of each call, on the thread that makes it.
class detail::Recorder {
 public:
  virtual ~Recorder() = default;
  /// Is asked first. It may make the call itself, with the recorder paused, and then returns true.
  virtual bool serve(const Call& call) = 0;
  /// Before `assign` or a Program writes to an array that exists. Throws if that cannot be recorded.
  virtual void admit_write(std::span<const Array> inputs, const Array& target) = 0;
  /// The same elements on another device or in another storage.
  virtual void record_copy(const Array& source, const Array& result) = 0;
  virtual void record_run(const Program& program, std::span<const Array> inputs, std::span<const Output> outputs) = 0;
};

/// What a thread's scopes have switched on. A call takes them as it is made.
struct Modes {
  /// The fast path serves only a thread whose modes equal the defaults, so a mode that is added here turns it off.
  bool operator==(const Modes&) const = default;

  bool is_training = false;
  bool is_deferring = false;
  Recorder* recorder = nullptr;
  /// What a Program draws from, while a deferred call of it is made; by default its device's next.
  std::optional<std::uint64_t> draw;
};
Modes& thread_modes();

}  // namespace tenon
