// ONNX Runtime's GroupQueryAttention as one kernel, which normalizes, rotates, appends and attends.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>

#include "ops/attention/attention.hpp"
#include "ops/attention/flash.hpp"
#include "ops/attention/kv_cache.hpp"
#include "ops/attention/rotary.hpp"

namespace tenon::cpu::grouped {
namespace {

enum Input : std::uint8_t {
  query,
  key,
  value,
  past_key,
  past_value,
  seqlens_k,
  total_length,
  cos_cache,
  sin_cache,
  position_ids,
  attention_bias,
  head_sink,
  q_norm_weight = 14,
  k_norm_weight,
  query_seqlens,
};
enum Output : std::uint8_t { result, present_key, present_value };

/// A decoder prepares this kernel for each token, so its attributes are read once.
struct Settings {
  explicit Settings(kit::Node node)
      : heads(node.integer("num_heads")),
        key_heads(node.integer("kv_num_heads")),
        scale(node.real("scale")),
        softcap(node.real("softcap")),
        query_epsilon(node.real(node.has("q_norm_epsilon") ? "q_norm_epsilon" : "qk_norm_epsilon")),
        key_epsilon(node.real(node.has("k_norm_epsilon") ? "k_norm_epsilon" : "qk_norm_epsilon")),
        rotates(node.flag("do_rotary")),
        is_interleaved(node.flag("rotary_interleaved")),
        is_smooth(node.integer("smooth_softmax") == 1) {
    const std::int64_t local = node.integer("local_window_size");
    window.left = local > 0 ? std::min(local - 1, window.left) : window.left;
    window.right = node.flag("causal") ? 0 : window.right;
  }

  std::int64_t heads;
  std::int64_t key_heads;
  float scale;
  float softcap;
  float query_epsilon;
  float key_epsilon;
  bool rotates;
  bool is_interleaved;
  bool is_smooth;
  kit::AttentionWindow window;
};

/// The plugin's decomposition has checked most sizes, and computes the odd forms that are declined here.
class PreparedKernel final : public kit::Prepared {
 public:
  PreparedKernel(const kit::Preparation& node, const Backend& backend, const Settings& settings)
      : settings_(settings),
        batch_(node.input(query).size(0)),
        count_(node.input(query).size(1)),
        features_(node.output(result).size(2) / settings.heads),
        result_(Heads::side_by_side(node.output(result), settings.heads, features_)) {
    check_fit(node);
    std::int64_t start = 0;
    for (const Input operand : {query, key, value}) {
      const std::int64_t heads = operand == query ? settings.heads : settings.key_heads;
      fresh_[operand] = node.input(key) ? Heads::side_by_side(node.input(operand), heads, features_)
                                        : Heads::side_by_side(node.input(query), heads, features_, start);
      start += heads * features_;
    }
    if (node.input(past_key)) {
      key_cache_.emplace(node, kit::KvCache{past_key, present_key});
      value_cache_.emplace(node, kit::KvCache{past_value, present_value});
    } else {
      present_ = Heads::of(node.output(present_key));
    }
    if (node.input(attention_bias)) {
      bias_ = Heads::of(node.input(attention_bias));
    }
    if (is_half(node.output(result).dtype())) {
      for (const Input operand : {query, key, value, attention_bias, head_sink, q_norm_weight, k_norm_weight}) {
        want_floats(node, operand);
      }
      node.make_layout(result, &widened);
    }
    ScratchPlan scratch;
    const int workers = node.host().thread_count();
    samples_ = scratch.add<SampleKeys>(batch_);
    angles_ = scratch.add(features_, workers);
    staged_key_ = scratch.add(features_, workers);
    flash_ = FlashAttention(node, backend, scratch, {result_.shape, settings.key_heads, features_});
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    static constexpr float smoothing_sink = 0;
    const HeadArray output(result_, call.output(result));
    const bool changes_queries = settings_.rotates || call.input(q_norm_weight);
    const std::span samples(samples_.in(call), batch_);
    AttentionProblem problem{
        .query = changes_queries ? output : fresh(call, query),
        .key = key_cache_ ? key_cache_->in(call) : KeysOrValues{{present_, call.output(present_key)}},
        .value = value_cache_ ? value_cache_->in(call) : KeysOrValues{{present_, call.output(present_value)}},
        .result = output,
        .samples = samples,
        .scale = settings_.scale != 0 ? settings_.scale : 1 / std::sqrt(static_cast<float>(features_)),
        .softcap = settings_.softcap,
        .result_type = call.output(result).dtype(),
    };
    MaskedStep bias{kit::ScoreStep::Kind::add};
    if (call.input(attention_bias)) {
      bias.mask = {bias_, call.input(attention_bias)};
      problem.steps = {&bias, 1};
    }
    if (call.input(head_sink)) {
      problem.sinks = call.input(head_sink).elements<const float>();
    } else if (settings_.is_smooth) {
      problem.sinks = {&smoothing_sink, 1};
    }
    for (std::int64_t sample = 0; sample < batch_; ++sample) {
      std::construct_at(&samples[sample], keys_of(call, sample, problem.key.all.shape[position_axis]));
    }
    for (std::int64_t sample = 0; key_cache_ && sample < batch_; ++sample) {
      key_cache_->preserve(call, sample, samples[sample].window.past_keys, fresh_count());
      value_cache_->preserve(call, sample, samples[sample].window.past_keys, fresh_count());
    }
    fill_tails(call, problem);
    constexpr std::int64_t elements_per_thread = 16384;
    call.host().parallel_ranges(
        batch_ * count_, elements_per_thread / (settings_.heads * features_),
        [&](std::int64_t begin, std::int64_t end, int worker) { take_tokens(call, problem, begin, end, worker); });
    flash_.run(call, problem);
  }

 private:
  void check_fit(const kit::Preparation& node) const {
    const kit::Tensor present = node.output(present_key);
    const auto has_shape = [&](Input input, std::initializer_list<std::int64_t> shape) {
      return !node.input(input) || std::ranges::equal(node.input(input).shape(), shape);
    };
    const auto has_count = [&](Input input, std::int64_t count) {
      return !node.input(input) || node.input(input).count() == count;
    };
    const std::int64_t width = settings_.key_heads * features_;
    const std::int64_t new_keys = node.input(key) && node.input(key).size(1) == 0 ? 0 : count_;
    const bool fits = node.output(result).count() > 0 && present.count() > 0 && present.size(3) == features_ &&
                      std::ranges::equal(present.shape(), node.output(present_value).shape()) &&
                      has_shape(key, {batch_, new_keys, width}) && has_shape(value, {batch_, new_keys, width}) &&
                      (!node.input(past_key) || node.input(past_key).size(2) == node.input(past_value).size(2)) &&
                      has_count(seqlens_k, batch_) && has_count(query_seqlens, batch_) &&
                      has_count(head_sink, settings_.heads) && has_shape(q_norm_weight, {features_}) &&
                      has_shape(k_norm_weight, {features_}) && has_shape(position_ids, {batch_, count_});
    if (!fits) {
      kit::unsupported("an operand is empty, or broadcasts");
    }
  }

  std::int64_t past_length() const { return key_cache_ ? key_cache_->past().shape[position_axis] : 0; }
  /// A layer that reads the cache of another has no new keys.
  std::int64_t fresh_count() const { return fresh_[key].shape[position_axis]; }
  HeadArray fresh(const kit::Call& call, Input operand) const {
    return {fresh_[operand], call.input(call.input(key) ? operand : query)};
  }

  SampleKeys keys_of(const kit::Call& call, std::int64_t sample, std::int64_t capacity) const {
    const std::int64_t length = std::int64_t{call.input(seqlens_k).data<std::int32_t>()[sample]} + 1;
    const std::int64_t valid =
        call.input(query_seqlens) ? call.input(query_seqlens).data<std::int32_t>()[sample] : count_;
    // A prompt that is padded on the right is longer than its sample, and starts at 0.
    const std::int64_t start = std::max<std::int64_t>(length - valid, 0);
    if (valid < 0 || valid > count_) {
      kit::invalid("query_seqlens must be from 0 to ", count_, ", got ", valid);
    }
    if (length < 0 || length > capacity || start + fresh_count() > capacity) {
      kit::invalid("seqlens_k ", length - 1, " is out of range for ", count_, " new tokens in a cache of ", capacity);
    }
    if (start > past_length()) {
      kit::invalid("seqlens_k says that ", start, " tokens came before these, but past_key holds ", past_length());
    }
    SampleKeys keys{settings_.window, length, fresh_count() > 0 ? start : past_length()};
    keys.window.past_keys = start;
    if (call.input(attention_bias)) {
      keys.window.mask_width = bias_.shape[feature_axis];
    }
    return keys;
  }

  /// Writes what follows each sample's new tokens in the present: the rest of the past, and then zeros.
  void fill_tails(const kit::Call& call, const AttentionProblem& problem) const {
    const std::int64_t capacity = problem.key.all.shape[position_axis];
    const bool is_copied = problem.key.past.data != nullptr || problem.value.past.data != nullptr;
    const auto start_of_tail = [&](const SampleKeys& sample) { return sample.past + fresh_count(); };
    if (std::ranges::all_of(problem.samples, [&](const SampleKeys& sample) {
          return start_of_tail(sample) == capacity || (!is_copied && past_length() == capacity);
        })) {
      return;
    }
    call.host().parallel_for(batch_ * settings_.key_heads, [&](std::int64_t index, int /*worker*/) {
      const std::int64_t sample = index / settings_.key_heads;
      const std::int64_t head = index % settings_.key_heads;
      for (const KeysOrValues* operand : {&problem.key, &problem.value}) {
        const std::size_t bytes = features_ * operand->all.element_bytes();
        for (std::int64_t position = start_of_tail(problem.samples[sample]); position < capacity; ++position) {
          std::byte* const target = operand->all.row(sample, head, position);
          if (position >= past_length()) {
            std::memset(target, 0, bytes);
          } else if (operand->past.data != nullptr) {
            std::memcpy(target, operand->past.row(sample, head, position), bytes);
          }
        }
      }
    });
  }

  /// The row of the rotary tables for one of a sample's new tokens.
  std::int64_t position_of(const kit::Call& call, std::int64_t sample, std::int64_t step, std::int64_t start) const {
    std::int64_t position = start + step;
    if (const kit::Tensor given = call.input(position_ids)) {
      // On a first prompt, ONNX Runtime reads only the first of all the position_ids, and every sample counts on.
      const bool counts_on = !call.input(query_seqlens) && *call.input(total_length).data<std::int32_t>() == count_;
      position = given.data<std::int64_t>()[counts_on ? 0 : sample * count_ + step];
      Rotation::check_position(position, call.input(cos_cache));
      position += counts_on ? step : 0;
    }
    Rotation::check_position(position, call.input(cos_cache));
    return position;
  }

  /// Appends the keys and values of some tokens. Queries that it changes wait in the result, which replaces them.
  void take_tokens(const kit::Call& call, const AttentionProblem& problem, std::int64_t begin, std::int64_t end,
                   int worker) const {
    std::optional<Rotation> rotation;
    if (settings_.rotates) {
      rotation.emplace(call.input(cos_cache), call.input(sin_cache), settings_.is_interleaved,
                       angles_.in(call, worker));
    }
    const auto changed = [&](const float* head, Input weight, float epsilon, float* target) {
      if (call.input(weight)) {
        row_loops().normalize(head, target, features_, {call.input(weight).data<float>(), nullptr, epsilon, false});
        head = target;
      }
      if (rotation) {
        rotation->apply(head, target, features_);
        head = target;
      }
      return head;
    };
    const std::array operands{fresh(call, query), fresh(call, key), fresh(call, value)};
    for (std::int64_t token = begin; token < end; ++token) {
      const std::int64_t sample = token / count_;
      const std::int64_t step = token % count_;
      const std::int64_t start = problem.samples[sample].window.past_keys;
      if (rotation) {
        rotation->turn_to(position_of(call, sample, step, start));
      }
      for (std::int64_t head = 0; head < settings_.heads; ++head) {
        changed(operands[query].floats(sample, head, step), q_norm_weight, settings_.query_epsilon,
                problem.result.floats(sample, head, step));
      }
      for (std::int64_t head = 0; step < fresh_count() && head < settings_.key_heads; ++head) {
        store_position(changed(operands[key].floats(sample, head, step), k_norm_weight, settings_.key_epsilon,
                               staged_key_.in(call, worker)),
                       problem.key.all, sample, head, start + step);
        store_position(operands[value].floats(sample, head, step), problem.value.all, sample, head, start + step);
      }
    }
  }

  Settings settings_;
  std::int64_t batch_;
  std::int64_t count_;  ///< Of new tokens in each sample.
  std::int64_t features_;
  Heads result_;
  std::array<Heads, 3> fresh_;  ///< The query, the key and the value.
  std::optional<CacheAppend> key_cache_;
  std::optional<CacheAppend> value_cache_;
  Heads present_;  ///< Both of them, if there is no past.
  Heads bias_;
  ScratchArray<SampleKeys> samples_;
  ScratchArray<float> angles_;
  ScratchArray<float> staged_key_;
  FlashAttention flash_;
};

class GroupQueryKernel final : public kit::Kernel {
 public:
  GroupQueryKernel(kit::Node node, const Backend& backend) : backend_(backend), settings_(node) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    return std::make_unique<PreparedKernel>(node, backend_, settings_);
  }

 private:
  const Backend& backend_;
  Settings settings_;
};

kit::Refusal refuse(kit::Node node) {
  // Another plugin may define an operator of this name.
  if (!node.has("causal") || !node.has("qk_norm_epsilon") || !node.has("sliding_window_cache")) {
    return "takes only the operator as ort-contrib defines it";
  }
  if (node.flag("sliding_window_cache")) {
    return "does not evict from a sliding window";
  }
  if (!node.output(present_key) || !node.output(present_value)) {
    return "takes only nodes that give the present keys and values";
  }
  if (node.input(query).rank() != 3 ||
      (node.input(key) && (node.input(key).rank() != 3 || node.input(value).rank() != 3))) {
    return "takes a query, a key and a value of rank 3";
  }
  return refuse_unless_float(node);
}

}  // namespace
}  // namespace tenon::cpu::grouped

void tenon::cpu::add_group_query_attention_kernel(kit::Registry& registry) {
  const auto create = [](kit::Node node, void* backend) {
    return std::make_unique<grouped::GroupQueryKernel>(node, Backend::from(backend));
  };
  registry.kernel({"com.microsoft", "GroupQueryAttention"}, {.supports = grouped::refuse, .create = create});
}
