"""Which operators are called alike and often share their code, and which arguments they can be given."""

import re

_SIBLINGS = """
sum mean prod nansum | amax amin logsumexp | var std | var_mean std_mean | max min | argmax argmin | all any
cumsum cumprod logcumsumexp | cummax cummin | median nanmedian mode | sort argsort | topk kthvalue
add sub mul div | floor_divide remainder fmod | maximum minimum fmax fmin | pow float_power
atan2 hypot copysign xlogy logaddexp | addcmul addcdiv | clamp_min clamp_max | gcd lcm
sin cos tan | sinh cosh tanh | asin acos atan | asinh acosh atanh | exp exp2 expm1 | log log2 log10 log1p
sqrt rsqrt reciprocal | floor ceil round trunc frac | abs neg sign sgn signbit | erf erfc erfinv
lgamma digamma | i0 i0e i1 i1e | isnan isinf isfinite | eq ne | lt le gt ge | real imag angle conj
bitwise_and bitwise_or bitwise_xor | bitwise_left_shift bitwise_right_shift
logical_and logical_or logical_xor | hardswish hardsigmoid hardtanh relu6
relu gelu silu mish | elu celu selu leaky_relu | softplus logsigmoid softsign
softshrink hardshrink | softmax log_softmax softmin | layer_norm rms_norm
l1_loss mse_loss smooth_l1_loss huber_loss | pixel_shuffle pixel_unshuffle
cross_entropy nll_loss | binary_cross_entropy binary_cross_entropy_with_logits
max_pool1d avg_pool1d | max_pool2d avg_pool2d | max_pool3d avg_pool3d
adaptive_max_pool1d adaptive_avg_pool1d
adaptive_max_pool2d adaptive_avg_pool2d | adaptive_max_pool3d adaptive_avg_pool3d
conv1d conv_transpose1d | conv2d conv_transpose2d | conv3d conv_transpose3d | mm matmul | addmm addbmm baddbmm
triu tril | cat stack | split chunk tensor_split | view reshape | expand repeat | diagonal diag_embed
index_add index_copy | scatter scatter_add | argwhere nonzero | unique unique_consecutive
fft ifft rfft irfft hfft | fft2 ifft2 rfft2 | inv pinv cholesky matrix_exp | vector_norm norm
ones_like zeros_like | linspace logspace | zeros ones
"""
_WORDS = """
reflect replicate circular constant | mean sum none | floor trunc | amax amin prod sum mean
nearest nearest-exact bilinear bicubic area | zeros border reflection | none tanh | left right | same valid
"""
_KEYWORDS = {
    r"sum|mean|prod|a?max|a?min|arg(max|min)|all|any|var|std|logsumexp|(vector_)?norm": "keepdim=True dim=0",
    r"sum|mean|prod|cum(sum|prod)|(log_)?softmax|vector_norm": "dtype=torch.float64",
    r"var|std|var_mean|std_mean": "correction=0",
    r"add|sub|index_add|addmm|baddbmm": "alpha=2 alpha=0",
    r"addmm|baddbmm|addmv|addr": "beta=0",
    r"div": "rounding_mode='floor' rounding_mode='trunc'",
    r"(max|avg)_pool\dd": "ceil_mode=True padding=1",
    r"avg_pool\dd": "count_include_pad=False",
    r"conv(_transpose)?\dd|max_pool\dd": "dilation=2",
    r"(arg)?sort": "descending=True stable=True",
    r"topk": "largest=False",
    r"bucketize|searchsorted": "right=True out_int32=True",
    r"interpolate|grid_sample": "align_corners=True",
    r"tri[ul]": "diagonal=1 diagonal=-1",
    r"\w+_loss|(binary_)?cross_entropy\w*": "reduction='sum' reduction='none'",
    r"(scatter|index)_reduce": "include_self=False",
    r"index_put": "accumulate=True",
    r"round": "decimals=1",
    r"gelu": "approximate='tanh'",
    r"i?r?fft\w*": "norm='ortho'",
}


def siblings(operator: str) -> list[str]:
    return _others(_SIBLINGS, operator)


def other_values(text: str) -> list[str]:
    """List other values for an argument that is spelt as `text`: a flag, a mode or a float."""
    if text in ("True", "False"):
        return [str(text == "False")]
    if re.fullmatch(r"""['"][\w-]+['"]""", text):
        return [repr(word) for word in _others(_WORDS, text[1:-1])]
    return ["0.0", str(-float(text))] if re.fullmatch(r"-?\d+\.\d+", text) and float(text) else []


def further_keywords(operator: str) -> list[tuple[str, str]]:
    """List keyword arguments that the operator takes, each with a value that is not its default."""
    found = (text.split() for pattern, text in _KEYWORDS.items() if re.fullmatch(pattern, operator))
    return [(each.partition("=")[0], each.partition("=")[2]) for texts in found for each in texts]


def _others(table: str, word: str) -> list[str]:
    groups = (group.split() for group in re.split(r"[|\n]", table))
    return list(dict.fromkeys(other for group in groups if word in group for other in group if other != word))
