"""The quantized formats of FBGEMM's CUDA kernels, in plain torch. Each step rounds to float32."""

import torch
from torch import float16, float32, tensor, uint8

SPARSE_TYPES = {0: float32, 1: float16, 5: torch.bfloat16}
FP8_OF_ROWS = {True: (4, 15, 0.9375), False: (5, 31, 0.875)}  # by `forward`


def _joined(codes, *parameters, multiple=1):
    padded = torch.nn.functional.pad(codes.to(uint8), (0, -codes.shape[-1] % multiple))
    return torch.cat([padded, torch.cat(parameters, -1).view(uint8)], -1)


def _split(rows, dtype, last=True):
    size = 2 * dtype.itemsize
    codes, both = (
        (rows[..., :-size], rows[..., -size:]) if last else (rows[..., size:], rows[..., :size])
    )
    parameters = both.flatten().clone().view(dtype).view(*rows.shape[:-1], 2)
    return codes, *parameters.float().split(1, -1)


def to_8_bit(values):
    low, high = values.float().aminmax(dim=-1, keepdim=True)
    codes = (values.float() - low) * (tensor(255.0) / (high - low + 1e-20))
    return _joined(codes.round(), (high - low) / tensor(255.0), low, multiple=4)


def to_n_bit(values, bits):
    low, high = values.float().aminmax(dim=-1, keepdim=True)
    bias, levels = low.half(), tensor(2.0**bits - 1)
    scale = ((high - bias) / levels).half()
    scale[scale == 0] = 1
    codes = (
        ((values.float() - bias) * (1 / scale.float())).nan_to_num().round().clamp(0, levels).long()
    )
    packed = (codes.unflatten(-1, (-1, 8 // bits)) << torch.arange(0, 8, bits)).sum(-1)
    return _joined(packed, scale, bias)


def _from_integers(rows, bits, parameter_type, output_type, last):
    packed, scale, bias = _split(rows, parameter_type, last)
    codes = (packed[..., None] >> torch.arange(0, 8, bits) & 2**bits - 1).flatten(-2)
    return (
        (codes.double() * scale + bias).float().to(SPARSE_TYPES[output_type])
    )  # a fused multiply-add


def from_8_bit(rows, output_type=0, last=True, floats=True):
    return _from_integers(rows, 8, float32 if floats else float16, output_type, last)


def from_n_bit(rows, bits, output_type=0, last=True):
    return _from_integers(rows, bits, float16, output_type, last)


def from_fp8(codes, exponent_bits, bias):
    steps = 2 ** (7 - exponent_bits)
    exponent, fraction = (codes % 128 // steps).double(), (codes % steps).double() / steps
    magnitude = torch.where(exponent > 0, 1 + fraction, 2 * fraction) * 2 ** (exponent - bias)
    return torch.where(codes > 127, -magnitude, magnitude).float()


def to_fp8(values, exponent_bits, bias, largest):
    """The nearest code, or the even one of two."""
    table = from_fp8(torch.arange(128), exponent_bits, bias).double()
    middles, magnitude = (
        (table[1:] + table[:-1]) / 2,
        values.float().abs().clamp_max(largest).double(),
    )
    down, up = (
        torch.bucketize(magnitude.contiguous(), middles, right=each) for each in (False, True)
    )
    return (torch.where(down % 2 == 0, down, up) + 128 * values.signbit()).to(uint8)


def to_fp8_rows(values, forward):
    magnitude = values.float().abs().amax(-1, keepdim=True)
    magnitude = magnitude.clamp_min(1e-20 if magnitude.numel() > 20 else 0)
    scale = tensor(FP8_OF_ROWS[forward][2]) / (magnitude + 1e-20)
    return _joined(to_fp8(values * scale, *FP8_OF_ROWS[forward]), scale, 0 * scale, multiple=4)


def from_fp8_rows(rows, forward, output_type=0):
    codes, scale, _ = _split(rows, float32)
    return (from_fp8(codes, *FP8_OF_ROWS[forward][:2]) / scale).to(SPARSE_TYPES[output_type])


def to_bfloat16(values):
    """Half a step away from zero, and then towards zero."""
    bits = values.float().view(torch.int32)
    return ((bits >> 16) + (bits >> 15 & 1)).short().view(torch.bfloat16)
