"""Tiny language models with seeded weights, in the forms that exporters write."""

import numpy as np
import onnx
from onnx_models import make_model, node, random, save

VOCABULARY, WIDTH, HEADS, KV_HEADS, HEAD = 50, 64, 4, 2, 16


def built_decoder(folder, accuracy_level=0, **attention):
    """As onnxruntime-genai's builder writes it: 4 bits, a tied table and GroupQueryAttention."""
    generator, microsoft = np.random.default_rng(0), {"domain": "com.microsoft"}
    angles = np.outer(np.arange(600), 0.5 ** np.arange(HEAD // 2))
    constants = {"cos": np.float32(np.cos(angles)), "sin": np.float32(np.sin(angles))}
    constants |= {"one": np.int64(1), "axes": np.int64([1]), "rows": np.int64([VOCABULARY, -1])}
    constants["gain"] = 8 + random(WIDTH)

    def linear(x, y, name, columns):
        constants[name] = generator.integers(0, 256, (columns, WIDTH // 32, 16), np.uint8)
        constants[f"{name}_scales"] = np.float32(generator.uniform(-0.06, 0.06, (columns, 2)))
        sizes = {"K": WIDTH, "N": columns, "block_size": 32, "accuracy_level": accuracy_level}
        return node("MatMulNBits", f"{x} {name} {name}_scales", y, bits=4, **sizes, **microsoft)

    pasts = [f"past_key_values.0.{kind}" for kind in ("key", "value")]
    presents = [name.replace("past_key_values", "present") for name in pasts]
    attention |= {"num_heads": HEADS, "kv_num_heads": KV_HEADS, "do_rotary": 1} | microsoft
    blocks = {"bits": 4, "block_size": 32} | microsoft
    nodes = [
        node("ReduceSum", "attention_mask axes", "count", keepdims=0),
        node("Sub", "count one", "last"),
        node("Cast", "last", "last32", to=onnx.TensorProto.INT32),
        node("Shape", "attention_mask", "shape"),
        node("Gather", "shape one", "total"),
        node("Cast", "total", "total32", to=onnx.TensorProto.INT32),
        node("Reshape", "head rows", "table"),
        node("GatherBlockQuantized", "table input_ids head_scales", "x", **blocks),
        linear("x", "qkv", "project", (HEADS + 2 * KV_HEADS) * HEAD),
        node(
            "GroupQueryAttention",
            f"qkv _ _ {' '.join(pasts)} last32 total32 cos sin",
            f"mixed {' '.join(presents)}",
            **attention,
        ),
        linear("mixed", "out", "output", WIDTH),
        node("SimplifiedLayerNormalization", "out gain", "normal"),
        node("Sin", "normal", "hidden"),  # It keeps greedy tokens from repeating.
        linear("hidden", "logits", "head", VOCABULARY),
    ]
    ids, cache = np.zeros((1, 1), np.int64), random(1, 1, 1, 1)
    inputs = {"input_ids": ids, "attention_mask": ids} | dict.fromkeys(pasts, cache)
    shapes = {"input_ids": ["batch", "new"], "attention_mask": ["batch", "total"]}
    shapes |= {name: ["batch", KV_HEADS, "old", "head_width"] for name in pasts}
    model = make_model(nodes, inputs, ["logits", *presents], constants, shapes=shapes)
    return save(model, folder)


def exported_decoder(folder):
    """As PyTorch exports it: floats, positions as an input, and caches that grow by Concat."""
    constants = {"words": random(VOCABULARY, 16), "places": random(600, 16), "axes": np.int64([1])}
    constants |= {"head": random(16, VOCABULARY), "none": np.float32(-1e30)}
    constants |= {"last": np.int64([2]), "first": np.int64(1), "sharp": np.float32(3)}
    nodes = [
        node("Gather", "words input_ids", "word"),
        node("Gather", "places position_ids", "place"),
        node("Add", "word place", "x"),
        node("Concat", "past.0 x", "present.0", axis=1),
        node("Transpose", "present.0", "keys", perm=[0, 2, 1]),
        node("MatMul", "x keys", "scores"),
        node("CumSum", "attention_mask first", "seen", exclusive=1),
        node("Unsqueeze", "seen axes", "key_positions"),
        node("Unsqueeze", "position_ids last", "query_positions"),
        node("LessOrEqual", "key_positions query_positions", "visible"),
        node("Where", "visible scores none", "masked"),
        node("Softmax", "masked", "weights"),
        node("MatMul", "weights present.0", "mixed"),
        node("Mul", "mixed sharp", "wide"),
        node("Sin", "wide", "hidden"),
        node("MatMul", "hidden head", "logits"),
    ]
    ids = np.zeros((1, 1), np.int64)
    inputs = {"input_ids": ids, "attention_mask": ids, "position_ids": ids}
    inputs["past.0"] = random(1, 1, 1)
    shapes = {name: ["batch", "new"] for name in ("input_ids", "position_ids")}
    shapes |= {"attention_mask": ["batch", "total"], "past.0": ["batch", "old", 16]}
    return save(
        make_model(nodes, inputs, ["logits", "present.0"], constants, shapes=shapes), folder
    )
