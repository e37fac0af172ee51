// The cases that a search would not find. formula_parser.hpp and formula_trials.cpp explain the notation.
#include <ranges>
#include <utility>

#include "cli/plugin_check/trial.hpp"

namespace tenon::cli {
namespace {

/// The groups that share a formula, separated by `|`, and its text. In that, `%` stands for the group.
using FormulaRow = std::pair<std::string_view, std::string_view>;

constexpr auto single_nodes = std::to_array<FormulaRow>({
    {"Conv", "Conv<pads=[1,1,1,1]>(x[n,16,h,w], @[24,16,3,3], @[24])"},
    {"Conv", "Conv(x[n,5,h,w], @[7,5,1,1])"},
    {"Conv", "Conv<strides=[2,3], pads=[0,2,1,1]>(x[n,3,h,w], @[9,3,3,2], @[9])"},
    {"Conv", "Conv<dilations=[2,1], auto_pad=SAME_LOWER>(x[n,3,h,w], @[4,3,2,3])"},
    {"Conv", "Conv<group=6, pads=[1,1,1,1], strides=[2,2]>(x[n,6,h,w], @[6,1,3,3], @[6])"},
    {"Conv", "Conv<group=2>(x[n,6,h,w], f[4,3,1,2], b[4])"},
    {"Conv", "Conv<pads=[2,0]>(x[n,3,w], @[5,3,3])"},
    {"Conv", "Conv(x[n,2,3,h,w], @[3,2,2,1,3])"},
    {"ConvTranspose",
     "ConvTranspose<strides=[2,2], pads=[1,0,0,1], output_padding=[1,0]>(x[n,3,h,w], @[3,4,3,3], @[4])"},
    {"ConvTranspose", "ConvTranspose<group=2, dilations=[2]>(x[n,4,w], @[4,3,2])"},
    {"ConvInteger", "ConvInteger<pads=[1,1,1,1]>(x:uint8[n,3,h,w], @:int8[4,3,3,3], @:uint8[])"},
    {"QLinearConv",
     "QLinearConv(x:uint8[n,3,h,w], {0.0625}, @:uint8[], @:int8[4,3,1,2], {0.03125}, @:int8[], {0.5}, @:uint8[])"},
    {"MaxPool", "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x[n,9,h,w])"},
    {"MaxPool", "MaxPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1, dilations=[2,1]>(x[n,3,h,w])"},
    {"MaxPool", "MaxPool<kernel_shape=[2,9], strides=[2,9]>(x[n,3,h,w])"},
    {"MaxPool", "MaxPool<kernel_shape=[2]>#2(x[n,3,w])"},
    {"AveragePool", "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x[n,9,h,w])"},
    {"AveragePool",
     "AveragePool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,0], ceil_mode=1, count_include_pad=1>(x[n,3,h,w])"},
    {"AveragePool", "AveragePool<kernel_shape=[9,2], strides=[9,2], count_include_pad=1>(x[n,3,h,w])"},
    {"LpPool", "LpPool<kernel_shape=[2,2], p=3>(x[n,3,h,w])"},
    {"BatchNormalization", "BatchNormalization(x[n,5,h,w], @[5], @[5], @[5], @+[5])"},
    {"InstanceNormalization", "InstanceNormalization(x[n,5,h,w], @[5], @[5])"},
    {"GroupNormalization", "GroupNormalization<num_groups=2>(x[n,6,h,w], @[6], @[6])"},
    {"LayerNormalization", "LayerNormalization(x[n,h,37], @[37], @[37])"},
    {"LayerNormalization", "LayerNormalization<axis=1>#3(x[n,3,5], @[3,5])"},
    {"RMSNormalization", "RMSNormalization(x[n,h,37], @[37])"},
    {"Softmax", "Softmax(x[n,h,k])"},
    {"Softmax", "Softmax<axis=1>(Mul(x[n,h,w], 40.0))"},
    {"MatMul", "MatMul(x[n,h,37], @[37,41])"},
    {"MatMul", "MatMul(a[n,1,h,k], b[2,k,w])"},
    {"MatMul", "MatMul(a[k], b[k,w])"},
    {"Gemm", "Gemm<transB=1>(x[h,37], @[19,37], @[19])"},
    {"Gemm", "Gemm<transA=1, alpha=0.5, beta=-2.0>(a[k,h], b[k,w], c[h,1])"},
    {"MatMulInteger", "MatMulInteger(x:uint8[n,h,37], @:int8[37,19], @:uint8[], @:int8[])"},
    {"QLinearMatMul",
     "QLinearMatMul(x:uint8[h,9], {0.0625}, @:uint8[], @:int8[9,5], {0.03125}, @:int8[], {0.5}, @:uint8[])"},
    {"QuantizeLinear", "QuantizeLinear(x[n,h], 0.125, @:uint8[])"},
    {"DequantizeLinear", "DequantizeLinear<axis=1>(x:int8[n,5,h], @+[5], @:int8[5])"},
    {"Einsum", "Einsum<equation=ji>(x[h,w])"},
    {"Attention", "Attention<is_causal=1>(q[n,4,h,8], a[n,2,h,8], v[n,2,h,6])"},
    {"Attention", "Attention<left_window_size=1, right_window_size=0>(q[n,2,h,8], a[n,2,w,8], v[n,2,w,6])"},
    {"Attention", "Attention<q_num_heads=2, kv_num_heads=2, scale=0.25>(q[n,h,16], a[n,w,16], v[n,w,16], m[h,w])"},
    {"LinearAttention",
     "LinearAttention<q_num_heads=2, kv_num_heads=2>(q[n,3,8], a[n,3,8], v[n,3,6], s[n,2,4,3], d[n,3,2], b[n,3,2])"},
    {"RotaryEmbedding", "RotaryEmbedding(x[n,2,h,8], c[n,h,4], s[n,h,4])"},
    {"LSTM", "LSTM<hidden_size=5, direction=bidirectional>#3(x[h,n,3], @[2,20,3], @[2,20,5], @[2,40])"},
    {"GRU", "GRU<hidden_size=5, linear_before_reset=1>#2(x[h,n,3], @[1,15,3], @[1,15,5], @[1,30])"},
    {"RNN", "RNN<hidden_size=5>#2(x[h,n,3], @[1,5,3], @[1,5,5])"},
    {"Resize", "Resize(x[n,3,h,w], _, {1.0,1.0,2.0,2.0})"},
    {"Resize", "Resize<mode=linear, axes=[2,3]>(x[n,3,h,w], _, _, {5,12})"},
    {"Pad", "Pad(x[n,h,w], {0,1,2,0,3,-1}, 0.5)"},
    {"Pad", "Pad<mode=reflect>(x[n,h,w], {0,1,2,0,2,1})"},
    {"Slice", "Slice(x[n,h,w], {1,-1}, {100,-100}, {1,2}, {2,-1})"},
    {"Split", "Split<axis=1>#2(x[n,7,w], {3,4})"},
    {"Concat", "Concat<axis=1>(a[n,h,w], b[n,k,w], c[n,1,w])"},
    {"Transpose", "Transpose<perm=[0,2,3,1]>(x[n,k,h,w])"},
    {"Expand", "Expand(x[h,1], {2,1,5})"},
    {"Tile", "Tile(x[n,h], {2,3})"},
    {"Gather", "Gather(@[2,37], i:int64[n,h])"},
    {"GatherND", "GatherND(x[2,2,w], i:int64[n,h,2])"},
    {"ScatterND", "ScatterND(x[2,h], i:int64[1,1], u[1,h])"},
    {"Range", "Range(a:int64[], Add(b:int64[], Squeeze({9})), Squeeze({2}))"},
    {"ConstantOfShape", "ConstantOfShape(Shape(x[n,h,w]))"},
    {"BitShift", "BitShift<direction=LEFT>(x:uint32[n,h], y:uint32[h])"},
    {"Clip", "Clip(x[n,h], -0.5, 1.0)"},
    {"Cast", "Cast<to=7>(x[n,h])"},
    {"Cast", "Cast<to=10>(x[n,h])"},
    {"TopK", "TopK#2(x[n,9], {3})"},
    {"DepthToSpace", "DepthToSpace<blocksize=2>(x[n,8,h,w])"},
    {"ReduceSum", "ReduceSum<keepdims=0>(x[n,h,w], {0,2})"},
    {"ReduceMean", "ReduceMean(x[n,h,w], {-1})"},
    {"ReduceMax", "ReduceMax(x[n,h,w], {1})"},
    {"Concat", "Concat<axis=2>(past[n,2,h,8], x[n,2,w,8])"},
    {"TensorScatter", "TensorScatter(past[n,2,h,8], x[n,2,1,8], i:int64[n])"},
    {"Attention", "Attention<is_causal=1>#3(q[n,4,1,8], a[n,2,1,8], v[n,2,1,6], _, b[n,2,h,8], c[n,2,h,6])"},
    {"GroupQueryAttention",
     "com.microsoft.%<num_heads=4, kv_num_heads=2>#3(q[2,1,32], a[2,1,16], v[2,1,16], b[2,2,h,8], c[2,2,h,8], "
     "{1,1}:int32, Squeeze({2}:int32))"},
    {"MatMulNBits",
     "com.microsoft.%<K=64, N=19, bits=4, block_size=32>(x[n,h,64], @:uint8[19,2,16], @+[38], $(_|@:uint8[19]), _, "
     "$(_|@[19]))"},
    {"QLinearConcat",
     "com.microsoft.%<axis=1>(Squeeze({0.5}), @:uint8[], a:uint8[n,h], Squeeze({0.5}), @:uint8[], b:uint8[n,w], "
     "Squeeze({2.0}), @:uint8[])"},
    {"GroupedMatMul", "%(x[h,8], @[2,8,5], i:int64[h,2])"},
    {"AffineGrid", "%(x[2,2,3], {2,1,4,5})"},
});

constexpr auto regions = std::to_array<FormulaRow>({
    {"region: Conv, Relu", "Relu(Conv<pads=[1,1,1,1]>(x[n,3,h,w], @[8,3,3,3], @[8]))"},
    {"region: Conv, Relu", "Relu(!Conv(x[n,3,h,w], @[8,3,1,1]))"},
    {"region: Conv, BatchNormalization, Clip",
     "Clip(BatchNormalization(Conv(x[n,3,h,w], @[8,3,1,1]), @[8], @[8], @[8], @+[8]), 0.0, 6.0)"},
    {"region: residual block",
     "r=Relu(x[n,8,h,w]); Relu(Add(Conv<pads=[1,1,1,1]>(Relu(Conv(r, @[8,8,1,1])), @[8,8,3,3], @[8]), r))"},
    {"region: residual block", "r=Conv(x[n,3,h,w], @[8,3,1,1]); Mul(Add(Conv<pads=[1,1,1,1]>(r, @[8,8,3,3]), r), r)"},
    {"region: depthwise block",
     "e=Clip(Conv(x[n,8,h,w], @[16,8,1,1], @[16]), 0.0, 6.0); d=Clip(Conv<group=16, pads=[1,1,1,1]>(e, @[16,1,3,3]), "
     "0.0, 6.0); "
     "Add(Conv(d, @[8,16,1,1]), x)"},
    {"region: squeeze and excite",
     "c=Conv(x[n,3,h,w], @[8,3,1,1]); Mul(c, Sigmoid(Conv(GlobalAveragePool(c), @[8,8,1,1])))"},
    {"region: Conv, MaxPool, Concat",
     "c=Conv(x[n,3,h,w], @[5,3,1,1]); Concat<axis=1>(c, MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(c))"},
    {"region: scaling, two Convs, Softmax",
     "s=Clip(Div(Mul(Add(x[n,4,h,w], @[4,1,1]), @[4,1,1]), @+[4,1,1]), 0.0, 6.0); "
     "Softmax<axis=1>(Conv(Conv<pads=[1,1,1,1], strides=[2,2]>(s, @[6,4,3,3]), @[5,6,2,2]))"},
    {"region: quantised Conv",
     "c=Conv(DequantizeLinear(x:uint8[n,3,h,w], 0.0625, @:uint8[]), DequantizeLinear(@:int8[4,3,1,2], 0.03125)); "
     "QuantizeLinear(Relu(c), 0.5, @:uint8[])"},
    {"region: MatMul, Add, activation", "Gelu(Add(MatMul(x[n,h,24], @[24,19]), @[19]))"},
    {"region: MatMul, Add, activation", "Tanh(Gemm(x[h,24], @[24,19], @[19]))"},
    {"region: MatMuls of one input",
     "!MatMul(x[n,h,24], @[24,8]); !Add(MatMul(x, @[24,8]), @[8]); MatMul(x, @[24,16])"},
    {"region: residual, LayerNormalization", "LayerNormalization(!Add(MatMul(x[n,h,24], @[24,24]), x), @[24], @[24])"},
    {"region: attention",
     "s=Mul(MatMul(Transpose<perm=[0,2,1,3]>(q[n,h,2,8]), Transpose<perm=[0,2,3,1]>(a[n,w,2,8])), 0.25); "
     "Transpose<perm=[0,2,1,3]>(MatMul(Softmax(Add(s, m[n,1,1,w])), Transpose<perm=[0,2,1,3]>(v[n,w,2,8])))"},
    {"region: element-wise branches", "a=Relu(x[n,h,w]); Sub(!Mul(a, y[h,1]), Div(Add(a, x), @+[]))"},
    {"region: element-wise branches", "Mul(x[n,k], Sigmoid(x))"},
});

/// Options that several formulas share. A window of 1 would hide a wrong dilation, so it has formulas of its own.
constexpr auto shorthands = std::to_array<FormulaRow>({
    {"STRIDES", "$(|strides=[2,2],|strides=[1,3],)"},
    {"DILATIONS", "$(|dilations=[2,2],|dilations=[1,2],)"},
    {"PADS", "$(|pads=[1,1,1,1],|pads=[0,2,1,0],|auto_pad=SAME_UPPER,|auto_pad=SAME_LOWER,)"},
    {"GROUPS", "$g(|group=2,|group=8,|group=8,)"},
    {"FILTERS", "$g(6,8|6,4|8,1|16,1)"},
    {"BIAS", "$(_|@[$g(6|6|8|16)])"},
    {"LOW_BOUND", "$(_|0.0|-0.5|0.75|low[])"},
    {"HIGH_BOUND", "$(_|6.0|1.5|-0.25|high[])"},
    {"ACTIVATION",
     "$(Relu(c)|Clip(c, 0.0, 6.0)|Clip(c, -0.5, 1.5)|LeakyRelu<alpha=0.25>(c)|LeakyRelu<alpha=1.5>(c)|Sigmoid(c)|"
     "Tanh(c)|HardSigmoid<alpha=0.375, beta=0.25>(c)|HardSwish(c)|Gelu(c)|Gelu<approximate=tanh>(c)|Elu<alpha=0.5>(c)|"
     "Mul(c, Sigmoid(c))|Mul(c, Sigmoid(Mul(c, 1.75))))"},
    {"PRODUCER",
     "$(Conv(x[n,8,h,w]*4, @[8,8,1,1], @[8])|Conv<group=8>(x[n,8,h,w]*4, @[8,1,3,3])|"
     "Add(MatMul(x[n,h,12]*4, @[12,19]), @[19])|Gemm(x[h,12]*4, @[12,19])|Add(x[n,h,w]*4, y[w]))"},
});

/// Attributes in pairs.
constexpr auto combinations = std::to_array<FormulaRow>({
    {"Conv", "Conv<STRIDES DILATIONS PADS GROUPS>(x[n,8,h,w], $(@|f)[FILTERS,$(3,3|2,3)], BIAS)"},
    {"Conv", "Conv<STRIDES $(|pads=[1,0,0,2],) GROUPS>(x[n,8,h,w], @[FILTERS,1,1], BIAS)"},
    {"Conv", "Conv<$(|strides=[2],) $(|dilations=[3],) $(|pads=[2,1],) GROUPS>(x[n,8,k], @[FILTERS,3], BIAS)"},
    {"Conv",
     "Conv<$(|strides=[2,1,2],) $(|dilations=[2,2,1],) $(|pads=[1,0,1,0,1,1],) $g(|group=2)>"
     "(x[1,4,4,5,w], @[2,$g(4|2),2,2,2])"},
    {"ConvTranspose",
     "ConvTranspose<$(|strides=[2,2],|strides=[2,3], output_padding=[1,2],) DILATIONS "
     "$(|pads=[1,1,1,1],|pads=[0,2,1,0],) $g(|group=2|group=4)>(x[n,4,5,w], @[4,$g(3|2|1),$(3,3|2,4)], "
     "$(_|@[$g(3|4|4)]))"},
    {"ConvInteger",
     "ConvInteger<STRIDES DILATIONS $(|pads=[0,2,1,1],) GROUPS>(x:uint8[n,8,6,w], @:int8[FILTERS,2,3], $(_|@:uint8[]), "
     "$(_|@:int8[]))"},
    {"QLinearConv",
     "QLinearConv<STRIDES DILATIONS $(|pads=[0,2,1,1],) GROUPS>(x:uint8[n,8,6,w], {0.0625}, {50}:uint8, "
     "@:int8[FILTERS,2,3], {0.03125}, $({0}|{40}):int8, {1.0}, {120}:uint8)"},
    {"MaxPool", "%<kernel_shape=$([3,3]|[2,3]), STRIDES DILATIONS PADS $(|ceil_mode=1)>$(|#2)(x[n,3,h,w]+$(0|-4))"},
    {"MaxPool", "%<kernel_shape=[2,2], DILATIONS $(|pads=[1,0,0,1],) $(|storage_order=1)>#2(x[n,3,h,w])"},
    {"AveragePool",
     "%<kernel_shape=$([3,3]|[2,3]), STRIDES DILATIONS PADS $(|ceil_mode=1,) $(|count_include_pad=1)>(x[n,3,h,w])"},
    {"AveragePool",
     "%<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], DILATIONS $(|ceil_mode=1,) $(|count_include_pad=1)>"
     "(x[n,3,h,w])"},
    {"LpPool", "%<kernel_shape=$([3,3]|[2,3]), STRIDES DILATIONS PADS $(|ceil_mode=1,) $(|p=1|p=3)>(x[n,3,h,w])"},
    {"MaxPool|AveragePool|LpPool",
     "%<kernel_shape=[3], $(|strides=[2],) $(|dilations=[2],) $(|pads=[1,2],) $(|ceil_mode=1)>(x[n,3,w])"},
    {"Gemm",
     "Gemm<$a(|transA=1,) $b(|transB=1,) $(|alpha=0.5,) $(|beta=-2.0)>(x[$a(h,12|12,h)], $(@|f)[$b(12,19|19,12)], "
     "$(_|@[19]|c[h,1]|c[h,19]|@[]))"},
    {"Clip", "Clip(x[n,h,w]*4, LOW_BOUND, HIGH_BOUND)"},
    {"Add|Sub|Mul|Div", "%($(a[n,h,w]|a[h,1]|a[w]|a[]), $(b[n,h,w]+3|b[n,1,w]+3|b[h,1]+3|@+[]))"},
    {"Pad", "Pad<$(|mode=reflect|mode=edge|mode=wrap)>(x[n,h,w], $({0,1,2,0,2,1}|{0,-1,2,0,3,-2}), $(_|0.5))"},
    {"Resize",
     "Resize<nearest_mode=$(round_prefer_floor|round_prefer_ceil|floor|ceil), coordinate_transformation_mode="
     "$(half_pixel|asymmetric|pytorch_half_pixel)>(x[n,2,8,12], _, {1.0,1.0,$(2.0,4.0|0.5,0.25)})"},
    {"Resize",
     "Resize<mode=$(linear|cubic), coordinate_transformation_mode=$(half_pixel|asymmetric|align_corners), "
     "$(|antialias=1,) $(|exclude_outside=1,) $(|cubic_coeff_a=-0.5)>(x[n,2,8,12], _, {1.0,1.0,$(2.0,1.5|0.5,0.75)})"},
    {"ReduceSum|ReduceMean|ReduceMax|ReduceMin|ReduceL2",
     "%<$(|keepdims=0)>(x[n,h,w]+$(0|-4|4), $({0}|{1}|{-1}|{0,2}))"},
    {"LayerNormalization", "%<$a(|axis=1,) $(|epsilon=0.5)>(x[n,3,20], @[$a(20|3,20)], $(_|@[$a(20|3,20)]))"},
    {"BatchNormalization", "%<$(|epsilon=0.5)>(x[n,5$(,h,w|,h|)], @[5], @[5], @[5], @+[5])"},
    {"Attention",
     "Attention<$(|is_causal=1,) $(|scale=0.5,) $(|softcap=1.5,)>(q[n,4,h,8], a[n,$g(4|2|1),$s(h|w),8], "
     "v[n,$g(4|2|1),$s(h|w),6], $(_|m[h,$s(h|w)]|m[n,1,h,$s(h|w)]))"},
    {"LSTM",
     "LSTM<hidden_size=3, $d(|direction=reverse,|direction=bidirectional,) $(|layout=1,) $(|clip=0.5,)>#3(x[h,3,2], "
     "@[$d(1|1|2),12,2], @[$d(1|1|2),12,3], $(_|@[$d(1|1|2),24]), _, _, _, $(_|@[$d(1|1|2),9]))"},
    {"GRU",
     "GRU<hidden_size=3, $d(|direction=reverse,|direction=bidirectional,) $(|layout=1,) $(|clip=0.5,) "
     "$(|linear_before_reset=1)>#2(x[h,3,2], @[$d(1|1|2),9,2], @[$d(1|1|2),9,3], $(_|@[$d(1|1|2),18]))"},

    {"fusion: Conv's attributes", "Relu(Conv<STRIDES DILATIONS PADS GROUPS>(x[n,8,h,w], @[FILTERS,2,3], BIAS))"},
    {"fusion: activations", "c=PRODUCER; ACTIVATION"},
    {"fusion: Clip's bounds", "Clip(PRODUCER, LOW_BOUND, HIGH_BOUND)"},
    {"fusion: scales and residuals",
     "c=$p(Conv(x[n,3,h,8], @[8,3,1,1])|MatMul(x[n,8,h,12], @[12,8])); e=$(@+[8,1,1]|@+[8]|@+[]|y[n,8,h,8]+3); "
     "d=$(Add(c, e)|Sub(c, e)|Sub(e, c)|Mul(e, c)|Div(c, e)); $(Relu(d)|d|Add(Relu(d), e))"},
    {"fusion: Gemm's attributes",
     "Relu(Gemm<$a(|transA=1,) $b(|transB=1,) $(|alpha=-0.5,) $(|beta=2.0)>(x[$a(h,12|12,h)], @[$b(12,19|19,12)], "
     "$(_|@[19]|c[h,1])))"},
    {"fusion: normalizations",
     "Relu(BatchNormalization<$(|epsilon=0.5)>(Conv<$g(|group=2)>(x[n,4,h,w], @[8,$g(4|2),1,1], $(_|@[8])), @[8], "
     "@[8], "
     "@[8], @+[8]))"},
    {"fusion: normalizations",
     "LayerNormalization<$(|epsilon=0.5,) $a(|axis=1)>(Add(x[n,3,20], y[n,3,20]), @[$a(20|3,20)], "
     "$(_|@[$a(20|3,20)]))"},
    {"fusion: padding and pooling",
     "Conv<$(|pads=[1,0,0,1],) $(|strides=[2,2])>(Pad<$(|mode=edge)>(x[n,3,h,w], {0,0,1,2,0,0,2,1}, $(_|0.5)), "
     "@[4,3,3,3])"},
    {"fusion: padding and pooling",
     "$(MaxPool|AveragePool)<kernel_shape=[2,2], $(strides=[2,2],|) $(|dilations=[2,2],) $(|pads=[1,0,0,1],) "
     "$(|ceil_mode=1)>(Relu(Conv(x[n,3,h,w], @[8,3,1,1])))"},
    {"fusion: attention",
     "s=MatMul(q:float32[n,2,h,8]*$(1|64), Transpose<perm=[0,1,3,2]>(a:float32[n,2,w,8])); "
     "t=$(Mul(s, {0.25})|Div(s, {4.0})|s); MatMul(Softmax<$(|axis=2)>($(t|Add(t, m:float32[h,w]))), "
     "v:float32[n,2,w,8])"},
});

/// Exponentials that overflow or vanish unless a kernel guards against it.
constexpr auto extremes = std::to_array<FormulaRow>({
    {"Softmax|LogSoftmax|LogCumSumExp", "%<axis=-1>(x[n,h,w]*512)"},
    {"Softmax|LogSoftmax|LogCumSumExp", "%<axis=$(-1|1)>(x:float32[n,h,k]$(+1000|+-1000|*512))"},
    {"Softmax", "%(Pad(x[n,h,w], {0,0,17,0,0,2}, -inf))"},
    {"ReduceLogSumExp", "%(x:float32[n,h,k]$(+1000|+-1000|*512), $({-1}|{1}))"},
    {"SoftmaxCrossEntropyLoss", "%(x:float32[h,k]$(+1000|+-1000|*512), i:int64[h])"},
    {"Sigmoid|Tanh|Softplus|Mish|Swish|Gelu|Elu|Selu|Celu|Erf|HardSwish|HardSigmoid", "%(x[h,k]*$(4|32|512))"},
    {"Attention", "%(q:float32[n,2,h,16]$(*256|+100|+-100), a:float32[n,2,k,16]+$(0|3), v:float32[n,2,k,8])"},
    {"LSTM", "%<hidden_size=3>(x[h,n,1]*512, @[1,12,1], @[1,12,3])"},
    {"GRU", "%<hidden_size=3>(x[h,n,1]*512, @[1,9,1], @[1,9,3])"},
    {"fusion: activations",
     "c=MatMul(x[h,1]*512, @[1,19]); $(Sigmoid(c)|Tanh(c)|Gelu(c)|Mul(c, Sigmoid(c))|Softmax(c))"},
});

/// The search sweeps each operator's innermost axis. These sweep the other axes that kernels cut into blocks.
constexpr auto sweeps = std::to_array<FormulaRow>({
    {"Conv", "Conv<pads=[1,1,1,1], $(|strides=[2,2])>(x[1,2,3,p], @[3,2,3,3])"},
    {"Conv", "Conv(x[1,2,p,3], @[3,2,1,2])"},
    {"Conv", "Conv(x[1,p,1,2], @[q,p,1,1], @[q])"},
    {"Conv", "Conv($s(x[1,p,3,3]|x[1,2,3,3]), @[$s(2,p|p,2),3,3])"},
    {"Conv", "Conv<group=p>(x[1,p,3,4], @[p,1,3,3], @[p])"},
    {"Conv", "Conv(x[1,1,l], @[2,1,3])"},
    {"MaxPool|AveragePool", "%<kernel_shape=[2,3], pads=[0,1,0,1]>($(x[1,2,3,p]|x[1,p,2,3]))"},
    {"MatMul", "MatMul(a[p,q], b[q,r])"},
    {"MatMul", "MatMul(a[5,q], @[q,r])"},
    {"MatMul", "MatMul(a[2,l], b[l,2])"},
    {"Gemm", "Gemm<transB=1>($s(a[p,q], b[3,q]|a[3,q], @[r,q]))"},
    {"Add|Sub|Mul|Div", "%(a[3,p], $(b[p]+3|b[3,1]+3))"},
    {"Softmax|LogSoftmax", "%<axis=0>(x[p,q])"},
    {"ReduceSum|ReduceMean|ReduceMax|ReduceMin", "%(x[p,q], $({0}|{1}))"},
    {"ReduceSum|ReduceMean|ReduceMax|ReduceMin", "%(x[2,l], {1})"},
    {"ArgMax|ArgMin", "%<axis=1>($(x[2,p]|x[2,l]))"},
    {"Transpose", "Transpose(x[p,q])"},
    {"Concat", "Concat<axis=1>(a[2,p], b[2,q])"},
    {"LayerNormalization|RMSNormalization", "%($s(x[3,p]|x[2,l]), g[$s(p|l)])"},
    {"BatchNormalization", "%(x[1,p,q], a[p], b[p], c[p], d[p]+3)"},
    {"Attention", "Attention($s(x[1,1,p,8]|x[1,1,2,p]|x[1,1,1,2]), a[1,1,$s(q,8|3,p|l,2)], v[1,1,$s(q,4|3,q|l,2)]+1)"},
    {"fusion: remainders", "Relu(Conv(x[1,3,2,p], @[q,3,1,1], @[q]))"},
    {"fusion: remainders", "Relu(Add(MatMul(x[p,3], @[3,q]), @[q]))"},
    {"fusion: remainders", "Mul(Relu(Add(x[$s(3,p|1,l)], y[$s(p|l)])), x)"},
});

std::string replaced(std::string text, std::string_view word, std::string_view replacement) {
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + replacement.size())) {
    text.replace(at, word.size(), replacement);
  }
  return text;
}

std::vector<Formula> written_out() {
  std::vector<Formula> formulas;
  for (const auto rows :
       std::to_array<std::span<const FormulaRow>>({single_nodes, regions, combinations, extremes, sweeps})) {
    for (const auto& [groups, short_text] : rows) {
      std::string text(short_text);
      for (const auto& [word, replacement] : shorthands) {
        text = replaced(std::move(text), word, replacement);
      }
      for (const auto part : std::views::split(groups, '|')) {
        const std::string group(part.begin(), part.end());
        formulas.push_back({group, replaced(text, "%", group)});
      }
    }
  }
  return formulas;
}

}  // namespace

std::span<const Formula> formula_table() {
  static const std::vector<Formula> formulas = written_out();
  return formulas;
}

}  // namespace tenon::cli
