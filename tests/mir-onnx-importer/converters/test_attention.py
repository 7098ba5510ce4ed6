import numpy as np
import pytest
from onnx_models import make_model, random, run, save
from parts import fallbacks, ints, kinds, microsoft, node

SIZES = [(1, 1, 6), (2, 5, 0), (3, 4, 2)]  # Batch, new tokens, past tokens.


def is_fused(plan):
    return (
        kinds(plan).count("Attention") == 1 and "Softmax" not in kinds(plan) and not fallbacks(plan)
    )


def padding(batch, length):
    return np.arange(length) < np.maximum(length - np.arange(batch), 1)[:, None]


@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1}, {"softcap": 0.5, "scale": 0.7}])
def test_attention_with_grouped_queries_and_a_cache(check, attributes):
    runs = [
        {
            "q": random(b, s, 32),
            "k": random(b, s, 16),
            "v": -random(b, s, 16),
            "mask": np.repeat(padding(b, p + s)[:, None, None], s, 2),
            "pk": random(b, 2, p, 8),
            "pv": -random(b, 2, p, 8),
        }
        for b, s, p in SIZES
    ]
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    attention = node("Attention", "q k v mask pk pv", "y nk nv", **heads, **attributes)
    plan = check(attention, runs, opset=23)
    assert is_fused(plan)
    assert "Copy" not in kinds(plan)


@pytest.mark.parametrize("opset", [23, 24])
def test_a_mask_of_one_key_broadcasts_only_before_opset_24(check, opset):
    def oracle(v, mask):
        # With equal scores, the result is the mean of the values that may be attended to.
        return [
            np.broadcast_to(v[:, :, : None if opset < 24 else 1].mean(2, keepdims=True), v.shape)
        ]

    nodes = [node("Sub", "v v", "zeros"), node("Attention", "zeros zeros v mask")]
    runs = [{"v": random(1, 2, n, 4), "mask": np.ones((n, 1), bool)} for n in (2, 3)]
    check(nodes, runs, oracle, opset=opset)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("form", ["lengths", "flags", "square"])
def test_microsoft_attention(check, form, unidirectional):
    def mask(b, s, p):
        flags = padding(b, p + s).astype(np.int32)
        forms = {"lengths": flags.sum(1), "flags": flags, "square": np.repeat(flags[:, None], s, 1)}
        return forms[form].astype(np.int32)

    runs = [
        {"x": random(b, s, 12), "mask": mask(b, s, p), "past": random(2, b, 3, p, 4)}
        for b, s, p in SIZES
    ]
    attention = microsoft(
        "Attention", "x w b mask past", "y present", num_heads=3, unidirectional=unidirectional
    )
    assert is_fused(check(attention, runs, constants={"w": random(12, 36), "b": random(36)}))


def test_multi_head_attention_with_bias_mask_and_cache(check):
    runs = [
        {
            "q": random(b, s, 12),
            "k": -random(b, s, 12),
            "v": 2 * random(b, s, 12),
            "mask": padding(b, p + s).astype(np.int32),
            "extra": random(1, 3, s, p + s),
            "pk": random(b, 3, p, 4),
            "pv": -random(b, 3, p, 4),
        }
        for b, s, p in SIZES
    ]
    attention = microsoft("MultiHeadAttention", "q k v b mask extra pk pv", "y nk nv", num_heads=3)
    assert is_fused(check(attention, runs, constants={"b": random(36)}))


def test_multi_head_attention_over_keys_that_have_heads(check):
    runs = [
        {"q": random(b, s, 12), "k": random(b, 3, 7, 4), "v": -random(b, 3, 7, 4)}
        for b, s, _ in SIZES
    ]
    assert is_fused(check(microsoft("MultiHeadAttention", "q k v", num_heads=3), runs))


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embeddings_need_no_concat(check, interleaved):
    tables = {"cos": np.cos(random(16, 4)), "sin": np.sin(random(16, 4))}
    runs = [
        {"x": random(b, s, 24), "at": np.tile(np.arange(p, p + s), (b, 1))} for b, s, p in SIZES
    ]
    standard = node("RotaryEmbedding", "x cos sin at", num_heads=3, interleaved=interleaved)
    theirs = microsoft("RotaryEmbedding", "x at cos sin", interleaved=interleaved)
    for rotary in (standard, theirs):
        plan = check(rotary, runs, constants=tables, opset=23)
        assert sorted(kinds(plan)) == ["Elementwise", "Gather", "Gather"]
    offsets = [{"x": random(b, 3, s, 8), "at": ints(p)} for b, s, p in SIZES]
    check(theirs, offsets, constants=tables)


@pytest.mark.parametrize(
    "attributes", [{}, {"do_rotary": 1}, {"local_window_size": 2, "softcap": 0.5}]
)
def test_group_query_attention(check, attributes):
    # Each row's past, the new tokens, and the cache's room: a prompt, a chunk, two ragged steps.
    calls = [([0, 0], 4, 0), ([3], 2, 3), ([5, 2], 1, 5), ([1, 3, 2], 1, 8)]
    runs = []
    for past, new, room in calls:
        batch = len(past)
        is_held = (np.arange(room) < np.array(past)[:, None])[:, None, :, None]
        runs.append(
            {
                "q": random(batch, new, 64),
                "k": random(batch, new, 32),
                "v": -random(batch, new, 32),
                "pk": random(batch, 2, room, 16) * is_held,
                "pv": -random(batch, 2, room, 16) * is_held,
                "last": np.int32(past) + new - 1,
                "total": np.int32(max(past) + new),
            }
        )
    tables = {"cos": np.cos(random(16, 8)), "sin": np.sin(random(16, 8))}
    inputs = "q k v pk pv last total cos sin"
    attention = microsoft(
        "GroupQueryAttention", inputs, "y nk nv", num_heads=4, kv_num_heads=2, **attributes
    )
    assert is_fused(check(attention, runs, constants=tables))


def grouped_attention(inputs="q k k _ _ last total", **attributes):
    return microsoft(
        "GroupQueryAttention", inputs, "y nk nv", num_heads=2, kv_num_heads=1, **attributes
    )


def prompt(length):
    sizes = {"last": np.int32([length - 1] * 2), "total": np.array(length, np.int32)}
    return {"q": random(2, length, 32), "k": random(2, length, 16), **sizes}


def test_group_query_attention_that_is_not_causal(check):
    def oracle(q, k, last, total):
        heads = q.reshape(2, total, 2, 16).swapaxes(1, 2)
        weights = np.exp(heads @ k[:, None].swapaxes(2, 3) / 4)
        y = weights / weights.sum(-1, keepdims=True) @ k[:, None]
        return [y.swapaxes(1, 2).reshape(q.shape), k[:, None], k[:, None]]

    assert is_fused(check(grouped_attention(causal=0), [prompt(3), prompt(4)], oracle))


def step_with_room(held, room):
    """One new token after `held`, in a cache with room for more."""
    past = random(2, 1, room, 16) * (np.arange(room) < held)[:, None]
    return {**prompt(1), "past": past, "last": np.int32([held] * 2), "total": np.int32(held + 1)}


@pytest.mark.parametrize("attributes", [{}, {"softcap": 1.5}, {"local_window_size": 2}])
def test_head_sinks_take_a_share_of_the_softmax(check, attributes):
    runs = [{**prompt(4), "past": random(2, 1, 0, 16)}, step_with_room(3, 3), step_with_room(2, 7)]
    attention = grouped_attention("q k k past past last total _ _ _ _ sinks", **attributes)
    assert is_fused(check(attention, runs, constants={"sinks": np.float32([1.5, -0.5])}))


def test_a_smooth_softmax_has_a_sink_of_zero(check):
    assert is_fused(check(grouped_attention(smooth_softmax=1), [prompt(3), prompt(4)]))


def test_a_bias_need_not_cover_the_room_in_the_cache(check):
    runs = [
        {**step_with_room(held, room), "bias": random(1, 2, 1, held + 1)}
        for held, room in [(3, 3), (2, 7), (4, 5)]
    ]
    assert is_fused(check(grouped_attention("q k k past past last total _ _ _ bias"), runs))


def test_a_bias_that_misses_some_tokens_is_refused(tmp_path):
    inputs = {**step_with_room(3, 6), "bias": random(1, 2, 1, 3)}
    attention = grouped_attention("q k k past past last total _ _ _ bias")
    path = save(make_model([attention], inputs), tmp_path)
    assert "must cover the total sequence length" in run(path, inputs, status=2)


def test_a_first_prompt_counts_on_from_its_first_position(check):
    tables = {"cos": np.cos(random(16, 8)), "sin": np.sin(random(16, 8))}
    first = {**prompt(3), "past": random(2, 1, 0, 16), "at": np.int64([[4, 0, 9], [1, 2, 3]])}
    step = {**prompt(1), "past": random(2, 1, 3, 16), "at": np.int64([[7], [2]])}
    step.update(last=np.int32([3, 3]), total=np.int32(4))
    attention = grouped_attention("q k k past past last total cos sin at", do_rotary=1)
    check(attention, [first, step], constants=tables)


@pytest.mark.parametrize(
    ("name", "value"), [("sliding_window_cache", 1), ("k_quant_type", "PER_TENSOR"), ("newer", 0)]
)
def test_an_attribute_that_would_go_unheeded_is_refused(tmp_path, name, value):
    path = save(make_model([grouped_attention(**{name: value})], prompt(3)), tmp_path)
    assert name in run(path, prompt(3), status=2)
