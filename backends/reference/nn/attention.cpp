// The attention operators and the rotary embedding, one head and one position at a time.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "elements.hpp"
#include "indices.hpp"
#include "nn/kernels.hpp"
#include "nn/softmax.hpp"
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

  Reals row(std::int64_t sample, std::int64_t head, std::int64_t step) const {
    return read_range<double>(tensor_, start(sample, head, step), size());
  }
  /// Adds every row of a head to `rows`. An omitted operand has none.
  void append_rows(std::int64_t sample, std::int64_t head, std::vector<Reals>& rows) const {
    for (std::int64_t step = 0; tensor_ && step < length(); ++step) {
      rows.push_back(row(sample, head, step));
    }
  }
  /// Does nothing for an omitted output.
  void store(std::int64_t sample, std::int64_t head, std::int64_t step, const Reals& values) const {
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

/// The sum of the rows, each of `size` elements, times their weights.
Reals weigh_rows(const Reals& weights, const std::vector<Reals>& rows, std::int64_t size) {
  Reals sums(size);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::int64_t column = 0; column < size; ++column) {
      sums[column] += weights[row] * rows[row][column];
    }
  }
  return sums;
}

/// Calls `task(sample, head)` for each head of keys and values.
template <typename Task>
void for_each_kv_head(const kit::Call& call, const Task& task) {
  const std::int64_t heads = call.node().integer("kv_num_heads");
  call.host().parallel_for(call.input(0).size(0) * heads,
                           [&](std::int64_t index, int /*worker*/) { task(index / heads, index % heads); });
}

/// The past rows of the keys or the values and then the new ones, which are also the present ones.
std::vector<Reals> extend_cache(const kit::Call& call, std::size_t operand, std::int64_t sample, std::int64_t head) {
  const std::int64_t heads = call.node().integer("kv_num_heads");
  std::vector<Reals> rows;
  Heads(call.input(operand + 3), heads).append_rows(sample, head, rows);
  Heads(call.input(operand), heads).append_rows(sample, head, rows);
  for (std::int64_t step = 0; step < std::ssize(rows); ++step) {
    Heads(call.output(operand), heads).store(sample, head, step, rows[step]);
  }
  return rows;
}

/// Adds the mask to the scores of one query, which is given as its sample, head and step.
void add_mask(kit::Tensor mask, const Index& query, Reals& scores) {
  // Only the rank of the second shape matters.
  const Integers strides = kit::broadcast_strides(mask.shape(), Integers(4));
  const std::int64_t width = mask.rank() == 0 ? 1 : mask.size(-1);
  const Reals row = read_range<double>(mask, offset_of(query, strides), width);
  for (std::int64_t key = 0; key < std::ssize(scores); ++key) {
    if (width != 1 && key >= width) {
      scores[key] += masked;
    } else if (const double value = row[width == 1 ? 0 : key]; mask.dtype() != DType::boolean) {
      scores[key] += value;
    } else if (value == 0) {
      scores[key] += masked;
    }
  }
}

void apply_masks(const kit::Call& call, const Index& query, Reals& scores) {
  if (call.input(3)) {
    add_mask(call.input(3), query, scores);
  }
  std::int64_t seen = call.input(6) ? read_one<std::int64_t>(call.input(6), query[0]) : std::ssize(scores);
  if (call.node().flag("is_causal")) {
    seen = std::min(seen, (call.input(4) ? call.input(4).size(2) : 0) + query[2] + 1);
  }
  for (std::int64_t key = std::max<std::int64_t>(seen, 0); key < std::ssize(scores); ++key) {
    scores[key] += masked;
  }
}

Reals attention_weights(const kit::Call& call, const Index& query, const std::vector<Reals>& keys) {
  const kit::Node node = call.node();
  const std::int64_t heads = node.integer("q_num_heads");
  const Reals row = Heads(call.input(0), heads).row(query[0], query[1], query[2]);
  const double scale = node.has("scale") ? node.real("scale") : 1 / std::sqrt(static_cast<double>(row.size()));
  const double cap = node.real("softcap");
  Reals scores;
  const auto finish_stage = [&](std::int64_t stage) {
    if (node.integer("qk_matmul_output_mode") == stage) {
      Heads(call.output(3), heads).store(query[0], query[1], query[2], scores);
    }
  };
  for (const Reals& key : keys) {
    scores.push_back(row.empty() ? 0 : scale * std::inner_product(row.begin(), row.end(), key.begin(), 0.0));
  }
  finish_stage(0);
  if (cap > 0) {
    std::ranges::transform(scores, scores.begin(), [cap](double score) { return cap * std::tanh(score / cap); });
  }
  finish_stage(1);
  apply_masks(call, query, scores);
  finish_stage(2);
  softmax(scores);
  finish_stage(3);
  return scores;
}

void attention(const kit::Call& call) {
  const std::int64_t heads = call.node().integer("q_num_heads");
  const Heads output(call.output(), heads);
  for_each_kv_head(call, [&](std::int64_t sample, std::int64_t kv_head) {
    const std::vector<Reals> keys = extend_cache(call, 1, sample, kv_head);
    const std::vector<Reals> values = extend_cache(call, 2, sample, kv_head);
    const std::int64_t sharing = heads / call.node().integer("kv_num_heads");
    for (std::int64_t head = kv_head * sharing; head < (kv_head + 1) * sharing; ++head) {
      for (std::int64_t step = 0; step < output.length(); ++step) {
        const Reals weights = attention_weights(call, {sample, head, step}, keys);
        output.store(sample, head, step, weigh_rows(weights, values, output.size()));
      }
    }
  });
}

/// Decays the state, which has a row for each element of a key, and writes one step's key and value into it.
void update_state(const kit::Call& call, std::int64_t sample, std::int64_t head, std::int64_t step,
                  std::vector<Reals>& state) {
  const std::int64_t heads = call.node().integer("kv_num_heads");
  const Reals key = Heads(call.input(1), heads).row(sample, head, step);
  Reals value = Heads(call.input(2), heads).row(sample, head, step);
  if (call.input(4)) {
    const Reals decay = Heads(call.input(4), heads).row(sample, head, step);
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

void linear_attention(const kit::Call& call) {
  const std::int64_t heads = call.node().integer("q_num_heads");
  const std::int64_t kv_heads = call.node().integer("kv_num_heads");
  const Heads queries(call.input(0), heads);
  const Heads output(call.output(), heads);
  const double given_scale = call.node().real("scale");
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<double>(queries.size()));
  for_each_kv_head(call, [&](std::int64_t sample, std::int64_t kv_head) {
    std::vector<Reals> state;
    Heads(call.input(3), kv_heads).append_rows(sample, kv_head, state);
    state.resize(queries.size(), Reals(output.size()));
    for (std::int64_t step = 0; step < output.length(); ++step) {
      update_state(call, sample, kv_head, step, state);
      for (std::int64_t head = kv_head * (heads / kv_heads); head < (kv_head + 1) * (heads / kv_heads); ++head) {
        Reals query = queries.row(sample, head, step);
        std::ranges::transform(query, query.begin(), [scale](double element) { return scale * element; });
        output.store(sample, head, step, weigh_rows(query, state, output.size()));
      }
    }
    for (std::int64_t row = 0; row < std::ssize(state); ++row) {
      Heads(call.output(1), kv_heads).store(sample, kv_head, row, state[row]);
    }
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
    const Reals cosines = read_range<double>(call.input(1), first_angle, pairs);
    const Reals sines = read_range<double>(call.input(2), first_angle, pairs);
    for (std::int64_t head = 0; head < heads; ++head) {
      const Reals row = input.row(token[0], head, token[1]);
      Reals rotated = row;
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
  registry.kernel("Attention", attention);
  registry.kernel("LinearAttention", linear_attention);
  registry.kernel("RotaryEmbedding", rotary_embedding);
}

}  // namespace tenon::reference::nn
