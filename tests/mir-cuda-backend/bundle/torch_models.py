"""The models of write_models.py, in PyTorch."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import torch
from torch.nn import functional


def seeded_weights(model):
    torch.manual_seed(0)

    def make(shape, dtype, mean, deviation):
        if dtype == "uint8":
            return torch.randint(256, shape, dtype=torch.uint8)
        return (mean + deviation * torch.randn(shape)).to(getattr(torch, dtype))

    return {name: make(*description) for name, description in model["weights"].items()}


def as_pytorch_holds_them(weights):
    """Matrices are [out, in], filters are channels-last, and 4-bit weights are floats."""
    held = dict(weights)
    for name, weight in weights.items():
        layer, _, kind = name.rpartition(".")
        if kind == "weight" and weight.dim() == 2:
            held[name] = weight.T.contiguous()
        elif kind == "weight":
            held[name] = weight.contiguous(memory_format=torch.channels_last)
        elif kind == "numbers":
            numbers = torch.stack([weight & 15, weight >> 4], -1).flatten(2)
            scales = held.pop(f"{layer}.scales")
            floats = (numbers.float() - 8) * scales.float()[..., None]
            held[f"{layer}.weight"] = floats.flatten(1).to(scales.dtype)
            del held[name]
    return held


def linear(x, weights, name):
    return functional.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))


def split_heads(x, count):
    return x.unflatten(2, (count, -1)).transpose(1, 2)


def bert(model, weights, ids):
    def norm(x, name):
        gain, bias = weights[f"{name}.gain"], weights[f"{name}.bias"]
        return functional.layer_norm(x, gain.shape, gain, bias, 1e-12)

    x = norm(functional.embedding(ids, weights["words"]) + weights["places"], "start")
    for i in range(model["layers"]):
        q, k, v = (split_heads(linear(x, weights, f"{i}.{p}"), model["heads"]) for p in "qkv")
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = norm(linear(mixed, weights, f"{i}.out") + x, f"{i}.first")
        hidden = functional.gelu(linear(x, weights, f"{i}.up"))
        x = norm(linear(hidden, weights, f"{i}.down") + x, f"{i}.second")
    return x


def resnet(model, weights, images):
    def conv(x, name, stride=1):
        filters = weights[f"{name}.weight"]
        return functional.conv2d(x, filters, weights[f"{name}.bias"], stride, filters.shape[2] // 2)

    x = conv(images.contiguous(memory_format=torch.channels_last), "stem", 2).relu()
    x = functional.max_pool2d(x, 3, 2, 1)
    for stage, count in enumerate(model["blocks"]):
        for block in range(count):
            name, stride = f"{stage}.{block}", 2 if stage > 0 and block == 0 else 1
            y = conv(conv(x, f"{name}.a").relu(), f"{name}.b", stride).relu()
            if block == 0:
                x = conv(x, f"{name}.skip", stride)
            x = (conv(y, f"{name}.c") + x).relu()
    return linear(x.mean((2, 3)), weights, "head")


def empty_caches(model, like, length):
    shape = (1, model["kv_heads"], length, model["head"])
    return [like.new_zeros(shape) for _ in range(2 * model["layers"])]


def decoder(model, weights, ids, positions, *caches):
    """Writes at `positions` of caches of a fixed size, which is how PyTorch replays a step."""

    def norm(x, name):
        return functional.rms_norm(x, weights[name].shape, weights[name], 1e-5)

    def rotated(x):
        lower, upper = x.chunk(2, -1)
        return x * cosines + torch.cat([-upper, lower], -1) * sines

    cosines, sines = weights["cosines"][positions], weights["sines"][positions]
    is_visible = torch.arange(caches[0].shape[2], device=ids.device) <= positions[:, None]
    x = functional.embedding(ids, weights["words"])
    for i in range(model["layers"]):
        y = norm(x, f"{i}.first")
        q = rotated(split_heads(linear(y, weights, f"{i}.q"), model["heads"]))
        k, v = (split_heads(linear(y, weights, f"{i}.{p}"), model["kv_heads"]) for p in "kv")
        keys = caches[2 * i].index_copy_(2, positions, rotated(k))
        values = caches[2 * i + 1].index_copy_(2, positions, v)
        mixed = functional.scaled_dot_product_attention(
            q, keys, values, is_visible, enable_gqa=True
        )
        x = x + linear(mixed.transpose(1, 2).flatten(2), weights, f"{i}.out")
        y = norm(x, f"{i}.second")
        y = functional.silu(linear(y, weights, f"{i}.gate")) * linear(y, weights, f"{i}.up")
        x = x + linear(y, weights, f"{i}.down")
    return linear(norm(x[:, -1:], "end"), weights, "head").max(-1)
