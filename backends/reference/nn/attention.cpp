// The attention operators and the rotary embedding, one head and one position at a time.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "elements.hpp"
#include "indices.hpp"
#include "nn/kernels.hpp"
#include "nn/softmax.hpp"
#include "tenon/kit/attention_window.hpp"
#include "tenon/kit/broadcast.hpp"

namespace tenon::reference::nn {
namespace {

constexpr double masked = -std::numeric_limits<double>::infinity();

/// An operand that is [batch, heads, length, size] or [batch, length, heads * size], as rows of `size` elements.
class Heads {
 public:
  Heads(kit::Tensor tensor, std::int64_t count) : tensor_(tensor), count_(count) {}

  std::int64_t length() const { return tensor_.size(-2); }
  std::int64_t size() const { return tensor_.rank() == 4 ? tensor_.size(3) : tensor_.size(2) / count_; }

  Doubles row(std::int64_t sample, std::int64_t head, std::int64_t step) const {
    return read_range<double>(tensor_, start(sample, head, step), size());
  }
  /// Adds every row of a head to `rows`. An omitted operand has none.
  void append_rows(std::int64_t sample, std::int64_t head, std::vector<Doubles>& rows) const {
    for (std::int64_t step = 0; tensor_ && step < length(); ++step) {
      rows.push_back(row(sample, head, step));
    }
  }
  /// Does nothing for an omitted output.
  void store(std::int64_t sample, std::int64_t head, std::int64_t step, const Doubles& values) const {
    if (tensor_) {
      write<double>(tensor_, start(sample, head, step), values);
    }
  }

 private:
  std::int64_t start(std::int64_t sample, std::int64_t head, std::int64_t step) const {
    return size() * (tensor_.rank() == 4 ? (((sample * count_) + head) * length()) + step
                                         : (((sample * length()) + step) * count_) + head);
  }

  kit::Tensor tensor_;
  std::int64_t count_;
};

/// The sum of the rows, each of `size` elements, times their weights. Rows that have no weight are not read.
Doubles weigh_rows(const Doubles& weights, const std::vector<Doubles>& rows, std::int64_t size) {
  Doubles sums(size);
  for (std::size_t row = 0; row < weights.size(); ++row) {
    for (std::int64_t column = 0; column < size; ++column) {
      sums[column] += weights[row] * rows[row][column];
    }
  }
  return sums;
}

/// Calls `task(sample, head)` for each of so many heads in each sample.
template <typename Task>
void for_each_head(const kit::Call& call, std::int64_t heads, const Task& task) {
  call.host().parallel_for(call.input(0).size(0) * heads,
                           [&](std::int64_t index, int /*worker*/) { task(index / heads, index % heads); });
}

/// The past rows of the keys or the values and then the new ones, which are also the present ones.
std::vector<Doubles> extend_cache(const kit::Call& call, std::size_t operand, std::int64_t sample, std::int64_t head) {
  const std::int64_t heads = call.node().integer("kv_num_heads");
  std::vector<Doubles> rows;
  Heads(call.input(operand + 3), heads).append_rows(sample, head, rows);
  Heads(call.input(operand), heads).append_rows(sample, head, rows);
  for (std::int64_t step = 0; step < std::ssize(rows); ++step) {
    Heads(call.output(operand), heads).store(sample, head, step, rows[step]);
  }
  return rows;
}

/// Applies the masks to the scores of one query, which is given as its sample, head and step. Returns the position
/// after the last key that it sees, which is 0 if it sees none.
std::int64_t apply_masks(const kit::Call& call, const Index& query, Doubles& scores) {
  const kit::Tensor lengths = call.input(6);
  const std::int64_t keys = std::ssize(scores);
  const std::int64_t filled = lengths ? kit::checked_key_count(read_one<std::int64_t>(lengths, query[0]), keys) : keys;
  const auto [begin, end] = kit::AttentionWindow::of(call.node()).keys_of(query[2], filled, static_cast<bool>(lengths));
  std::fill(scores.begin(), scores.begin() + begin, masked);
  std::fill(scores.begin() + end, scores.end(), masked);
  const kit::Tensor mask = call.input(3);
  if (!mask) {
    return begin < end ? end : 0;
  }
  // The sum is rounded as a model's own Add rounds it, so that a mask of -1e9 absorbs the scores.
  const DType dtype = call.input(0).dtype();
  const bool is_spelled_out = call.node().has("spelled_out");
  const DType sum_type = is_spelled_out || dtype == DType::float64 ? dtype : DType::float32;
  // Only the rank of the second shape matters.
  const Integers strides = kit::broadcast_strides(mask.shape(), Integers(4));
  bool sees_a_key = is_spelled_out;
  for (std::int64_t key = begin; key < end; ++key) {
    double bias = read_one<double>(mask, offset_of(query, strides) + (key * strides[3]));
    if (mask.dtype() == DType::boolean) {
      bias = bias != 0 ? 0 : masked;
    }
    sees_a_key = sees_a_key || rounded_to(sum_type, bias) != masked;
    scores[key] = rounded_to(sum_type, scores[key] + bias);
  }
  return sees_a_key ? end : 0;
}

Doubles attention_weights(const kit::Call& call, const Index& query, const std::vector<Doubles>& keys) {
  const kit::Node node = call.node();
  const std::int64_t heads = node.integer("q_num_heads");
  const Doubles row = Heads(call.input(0), heads).row(query[0], query[1], query[2]);
  const double scale = node.has("scale") ? node.real("scale") : 1 / std::sqrt(static_cast<double>(row.size()));
  const double cap = node.real("softcap");
  Doubles scores;
  const auto finish_stage = [&](std::int64_t stage) {
    if (node.integer("qk_matmul_output_mode") == stage) {
      Heads(call.output(3), heads).store(query[0], query[1], query[2], scores);
    }
  };
  for (const Doubles& key : keys) {
    scores.push_back(row.empty() ? 0 : scale * std::inner_product(row.begin(), row.end(), key.begin(), 0.0));
  }
  finish_stage(0);
  if (cap > 0) {
    std::ranges::transform(scores, scores.begin(), [cap](double score) { return cap * std::tanh(score / cap); });
  }
  finish_stage(1);
  const std::int64_t seen = apply_masks(call, query, scores);
  finish_stage(2);
  softmax(scores);
  std::fill(scores.begin() + seen, scores.end(), 0.0);
  finish_stage(3);
  scores.resize(seen);
  return scores;
}

void attention(const kit::Call& call) {
  const std::int64_t heads = call.node().integer("q_num_heads");
  const Heads output(call.output(), heads);
  for_each_head(call, call.node().integer("kv_num_heads"), [&](std::int64_t sample, std::int64_t kv_head) {
    const std::vector<Doubles> keys = extend_cache(call, 1, sample, kv_head);
    const std::vector<Doubles> values = extend_cache(call, 2, sample, kv_head);
    const std::int64_t sharing = heads / call.node().integer("kv_num_heads");
    for (std::int64_t head = kv_head * sharing; head < (kv_head + 1) * sharing; ++head) {
      for (std::int64_t step = 0; step < output.length(); ++step) {
        const Doubles weights = attention_weights(call, {sample, head, step}, keys);
        output.store(sample, head, step, weigh_rows(weights, values, output.size()));
      }
    }
  });
}

/// Decays the state, which has a row for each element of a key, and writes one step's key and value into it.
void update_state(const kit::Call& call, std::int64_t sample, std::int64_t head, std::int64_t step,
                  std::vector<Doubles>& state) {
  const std::int64_t heads = call.node().integer("v_num_heads");
  const std::int64_t key_heads = call.node().integer("kv_num_heads");
  const Doubles key = Heads(call.input(1), key_heads).row(sample, head / (heads / key_heads), step);
  Doubles value = Heads(call.input(2), heads).row(sample, head, step);
  if (call.input(4)) {
    const Doubles decay = Heads(call.input(4), heads).row(sample, head, step);
    for (std::size_t row = 0; row < state.size(); ++row) {
      const double factor = std::exp(decay[row % decay.size()]);
      std::ranges::transform(state[row], state[row].begin(), [factor](double held) { return held * factor; });
    }
  }
  if (call.input(5)) {
    const std::int64_t rates = call.input(5).size(2);
    const double rate = Heads(call.input(5), rates).row(sample, head % rates, step)[0];
    std::ranges::transform(value, weigh_rows(key, state, std::ssize(value)), value.begin(),
                           [rate](double wanted, double recalled) { return rate * (wanted - recalled); });
  }
  for (std::size_t row = 0; row < state.size(); ++row) {
    for (std::size_t column = 0; column < value.size(); ++column) {
      state[row][column] += key[row] * value[column];
    }
  }
}

/// Each head of values has a state. Either several heads of queries read one state, or several states share one.
void linear_attention(const kit::Call& call) {
  const std::int64_t query_heads = call.node().integer("q_num_heads");
  const std::int64_t state_heads = call.node().integer("v_num_heads");
  const std::int64_t heads = std::max(query_heads, state_heads);
  const std::int64_t readers = heads / state_heads;
  const Heads queries(call.input(0), query_heads);
  const Heads output(call.output(), heads);
  const double given_scale = call.node().real("scale");
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<double>(queries.size()));
  for_each_head(call, state_heads, [&](std::int64_t sample, std::int64_t state_head) {
    std::vector<Doubles> state;
    Heads(call.input(3), state_heads).append_rows(sample, state_head, state);
    state.resize(queries.size(), Doubles(output.size()));
    const auto store_state = [&](kit::Tensor target, std::int64_t matrix) {
      for (std::int64_t row = 0; target && row < queries.size(); ++row) {
        write<double>(target, ((((matrix * state_heads) + state_head) * queries.size()) + row) * output.size(),
                      state[row]);
      }
    };
    for (std::int64_t step = 0; step < output.length(); ++step) {
      update_state(call, sample, state_head, step, state);
      store_state(call.output(2), (sample * output.length()) + step);
      for (std::int64_t head = state_head * readers; head < (state_head + 1) * readers; ++head) {
        Doubles query = queries.row(sample, head / (heads / query_heads), step);
        std::ranges::transform(query, query.begin(), [scale](double element) { return scale * element; });
        output.store(sample, head, step, weigh_rows(query, state, output.size()));
      }
    }
    store_state(call.output(1), sample);
  });
}

/// The row of the caches that holds the angles for a token, which is given as its sample and step.
std::int64_t cache_row(const kit::Call& call, const Index& token) {
  const kit::Tensor positions = call.input(3);
  const kit::Sizes tokens = positions ? positions.shape() : call.input(1).shape().first(2);
  const std::int64_t offset = offset_of(token, kit::broadcast_strides(tokens, tokens));
  if (!positions) {
    return offset;
  }
  const auto position = read_one<std::int64_t>(positions, offset);
  if (position < 0 || position >= call.input(1).size(0)) {
    kit::invalid("position ", position, " is out of range for a cache of ", call.input(1).size(0));
  }
  return position;
}

void rotary_embedding(const kit::Call& call) {
  const std::int64_t heads = call.node().integer("num_heads");
  const std::int64_t pairs = call.node().integer("rotary_embedding_dim") / 2;
  const bool is_interleaved = call.node().flag("interleaved");
  const Heads input(call.input(0), heads);
  for (const Index& token : Indices(Integers{call.input(0).size(0), input.length()})) {
    const std::int64_t first_angle = cache_row(call, token) * pairs;
    const Doubles cosines = read_range<double>(call.input(1), first_angle, pairs);
    const Doubles sines = read_range<double>(call.input(2), first_angle, pairs);
    for (std::int64_t head = 0; head < heads; ++head) {
      const Doubles row = input.row(token[0], head, token[1]);
      Doubles rotated = row;
      for (std::int64_t pair = 0; pair < pairs; ++pair) {
        const std::int64_t first = is_interleaved ? 2 * pair : pair;
        const std::int64_t second = first + (is_interleaved ? 1 : pairs);
        rotated[first] = (row[first] * cosines[pair]) - (row[second] * sines[pair]);
        rotated[second] = (row[first] * sines[pair]) + (row[second] * cosines[pair]);
      }
      Heads(call.output(), heads).store(token[0], head, token[1], rotated);
    }
  }
}

}  // namespace

void add_attention_kernels(kit::Registry& registry) {
  registry.kernel({"", "Attention", 2}, attention);
  registry.kernel({"", "LinearAttention", 2}, linear_attention);
  registry.kernel("RotaryEmbedding", rotary_embedding);
}

}  // namespace tenon::reference::nn
