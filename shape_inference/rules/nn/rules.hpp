// The shape rules of the neural-network operators, grouped by the file that holds them.
#pragma once

#include <cstdint>

#include "shape_inference/rule.hpp"

namespace tenon::rules {

// convolution.cpp
void conv(Rule& rule);
void conv_integer(Rule& rule);
void qlinear_conv(Rule& rule);
void deform_conv(Rule& rule);
void conv_transpose(Rule& rule);
void causal_conv_with_state(Rule& rule);
void col2im(Rule& rule);

// pooling.cpp
void pool(Rule& rule);
void global_pool(Rule& rule);
void max_unpool(Rule& rule);

// normalization.cpp
/// Softmax, LogSoftmax, Hardmax and LogCumSumExp.
void along_one_axis(Rule& rule);
void lp_normalization(Rule& rule);
/// LayerNormalization and RMSNormalization.
void layer_normalization(Rule& rule);
void batch_normalization(Rule& rule);
void instance_normalization(Rule& rule);
void group_normalization(Rule& rule);
void mean_variance_normalization(Rule& rule);
void local_response_normalization(Rule& rule);
/// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss.
void classification_loss(Rule& rule);

// resize.cpp
void resize(Rule& rule);

// sampling.cpp
void grid_sample(Rule& rule);
void affine_grid(Rule& rule);
void roi_align(Rule& rule);
void max_roi_pool(Rule& rule);
void non_max_suppression(Rule& rule);

// recurrent.cpp
void rnn(Rule& rule);
void gru(Rule& rule);
void lstm(Rule& rule);

// attention.cpp
void attention(Rule& rule);
void linear_attention(Rule& rule);
void rotary_embedding(Rule& rule);

}  // namespace tenon::rules
