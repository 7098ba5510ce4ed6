import copy
import json

import mir
import numpy as np
import onnx
import onnxruntime
import pytest
from language_models import HEAD, KV_HEADS, VOCABULARY, built_decoder, exported_decoder
from onnx_models import kernels, tool

PROMPT = [3, 1, 4, 1, 5, 9, 2, 6]


def peer_logits(path, ids):
    """Of the whole sequence at once, with empty caches."""
    session, ids = onnxruntime.InferenceSession(path), np.array([ids])
    known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    known["position_ids"] = np.arange(ids.size)[None]
    empty = {3: np.zeros((1, 0, 16), "f"), 4: np.zeros((1, KV_HEADS, 0, HEAD), "f")}
    feed = {x.name: known.get(x.name, empty.get(len(x.shape))) for x in session.get_inputs()}
    return session.run(["logits"], feed)[0][0]


def expect_greedy(path, prompt, tokens, slack=1e-3):
    logits = peer_logits(path, prompt + tokens)[len(prompt) - 1 : -1]
    chosen = logits[np.arange(len(tokens)), tokens]
    assert (logits.max(1) - chosen).max() <= slack * logits.std()
    assert len(set(tokens)) > 2


@pytest.fixture(params=[built_decoder, exported_decoder])
def model(request, tmp_path):
    return request.param(tmp_path)


@pytest.mark.parametrize("length", [1, 8, 450])
@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_is_greedy_after_a_prompt_of_any_length(model, backend, length):
    prompt = np.random.default_rng(length).integers(0, VOCABULARY, length).tolist()
    decoder = mir.Decoder(model, backend=backend, threads=3)
    tokens = list(decoder.generate(prompt, 70))
    assert (len(tokens), decoder.length) == (70, length + 70)
    expect_greedy(model, prompt, tokens)


@pytest.mark.parametrize(
    "attention", [{"local_window_size": 5}, {"softcap": 1.0}, {"smooth_softmax": 1}]
)
def test_the_options_of_grouped_attention_work_in_place(tmp_path, attention):
    path = built_decoder(tmp_path, **attention)
    expect_greedy(path, PROMPT, list(mir.Decoder(path).generate(PROMPT, 20)))


def test_a_converted_file_keeps_one_packed_table(tmp_path):
    path = built_decoder(tmp_path, accuracy_level=4)
    tool("onnx2mir", path)
    converted = path.with_suffix(".mir")
    (table,) = (x for x in onnx.load(path).graph.initializer if x.name == "head")
    assert converted.read_bytes().count(table.raw_data) == 1
    assert [each["kind"] for each in kernels(converted)].count("PackedProduct") == 3
    expect_greedy(path, PROMPT, list(mir.Decoder(converted).generate(PROMPT, 20)), slack=0.1)
    tool("mir", "verify", converted)


def test_an_export_updates_its_cache_as_the_model_does(tmp_path):
    path, exported = built_decoder(tmp_path), tmp_path / "exported.onnx"
    tool("onnx2mir", path, "-o", exported)
    np.testing.assert_allclose(peer_logits(exported, PROMPT), peer_logits(path, PROMPT), atol=1e-4)


def test_rows_of_different_lengths_share_a_batch(tmp_path):
    path = built_decoder(tmp_path)
    decoder = mir.Decoder(path)
    mask = np.int64([[1, 1, 1, 1], [1, 1, 0, 0]])
    (first,) = decoder.run(None, {"input_ids": [PROMPT[:4], PROMPT[4:]], "attention_mask": mask})
    np.testing.assert_allclose(first[0], peer_logits(path, PROMPT[:4]), atol=1e-4)
    mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)
    (second,) = decoder.run(None, {"input_ids": [[7], [8]], "attention_mask": mask})
    for row, ids in zip(second, [[*PROMPT[:4], 7], [*PROMPT[4:6], 8]], strict=True):
        np.testing.assert_allclose(row[0], peer_logits(path, ids)[-1], atol=1e-4)


def test_goes_on_from_all_that_it_has_yielded(model):
    decoder = mir.Decoder(model)
    stream = decoder.generate(PROMPT, 100)
    first = [next(stream) for _ in range(3)]
    other = copy.copy(decoder)
    second = list(decoder.generate(np.array([[7, 7]]), 5))
    second += decoder.generate([], 10)
    expect_greedy(model, [*PROMPT, *first, 7, 7], second)
    assert list(other.generate([7, 7], 15)) == second
    decoder.rewind(len(PROMPT) - 1)
    assert list(decoder.generate(PROMPT[-1:], 3)) == first


def test_float16_caches_round_what_they_hold(model):
    exact, narrow = mir.Decoder(model), mir.Decoder(model, cache_precision="f16")
    expect_greedy(model, PROMPT, list(narrow.generate(PROMPT, 70)), slack=0.02)
    narrow.rewind(len(PROMPT))
    list(exact.generate(PROMPT, 0))
    for name, cache in copy.copy(narrow).get_caches().items():
        np.testing.assert_array_equal(cache, cache.astype(np.float16))
        np.testing.assert_allclose(cache, exact.get_caches()[name], 1e-3, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("genai_config.json", lambda token: {"model": {"eos_token_id": token}}),
        ("generation_config.json", lambda token: {"eos_token_id": [99, token]}),
        ("config.json", lambda token: {"eos_token_id": token}),
    ],
)
def test_stops_where_the_configuration_says(tmp_path, name, contents):
    decoder = mir.Decoder(built_decoder(tmp_path))
    tokens = list(decoder.fresh().generate(PROMPT, 20))
    end = tokens.index(tokens[5]) + 1
    (tmp_path / name).write_text(json.dumps(contents(tokens[5])))
    assert list(decoder.fresh().generate(PROMPT, 20)) == tokens[:end]
    assert list(decoder.fresh().generate(PROMPT, 20, stop=[])) == tokens
    assert list(decoder.fresh().generate(PROMPT, 20, stop=tokens[0])) == tokens[:1]
    (tmp_path / name).write_text("{")
    with pytest.raises(mir.Error, match=name):
        decoder.generate(PROMPT, 20)


@pytest.mark.parametrize(
    "settings", [{"temperature": 2}, {"top_k": 3}, {"top_p": 0.6}, {"top_k": 6, "top_p": 0.8}]
)
def test_samples_from_the_right_distribution(tmp_path, settings):
    path, draws = exported_decoder(tmp_path), 2000
    want = np.exp(np.float64(peer_logits(path, PROMPT)[-1]) / settings.get("temperature", 1))
    order = np.argsort(-want)
    want[order[settings.get("top_k", VOCABULARY) :]] = 0
    before = (np.cumsum(want[order]) - want[order]) / want.sum()
    want[order[before >= settings.get("top_p", 2)]] = 0
    want /= want.sum()

    decoder, counts = mir.Decoder(path), np.zeros(VOCABULARY)
    for seed in range(draws):
        decoder.rewind()
        counts[next(decoder.generate(PROMPT, 1, seed=seed, **settings))] += 1
    assert (abs(counts - draws * want) <= 4.5 * np.sqrt(draws * want)).all()


def test_a_seed_repeats_its_tokens(model):
    def sample(**settings):
        return list(mir.Decoder(model).generate(PROMPT, 30, temperature=5, **settings))

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    assert sample() != sample()


@pytest.mark.parametrize(
    ("ids", "settings", "message"),
    [
        ([VOCABULARY], {}, "vocabulary"),
        ([-1], {}, "vocabulary"),
        ([1] * 700, {}, "600"),
        ([1], {"temperature": -1}, "temperature"),
        ([1], {"top_k": 0}, "top-k"),
        ([1], {"top_p": 0}, "top-p"),
    ],
)
def test_a_refusal_leaves_the_sequence_as_it_was(model, ids, settings, message):
    decoder = mir.Decoder(model)
    tokens = list(decoder.generate(PROMPT, 4))
    with pytest.raises(mir.Error, match=message):
        next(decoder.generate(ids, 5, **settings))
    expect_greedy(model, PROMPT, [*tokens, *decoder.generate([], 20)])


def test_refuses_what_is_not_one_sequence_of_ids(model):
    decoder = mir.Decoder(model)
    with pytest.raises(TypeError, match="tokeniser"):
        decoder.generate("Hello", 5)
    with pytest.raises(ValueError, match="one sequence"):
        decoder.generate([[1], [2]], 5)
    with pytest.raises(mir.Error, match="at least one token"):
        next(decoder.generate([], 5))


def test_bench_gives_both_speeds(model):
    flags = ("--json", "--seconds", "0.01", "--prompt", "20")
    speeds = json.loads(tool("mir", "bench", model, *flags).stdout)["generation"]
    assert speeds["prompt_tokens"] == 20
    assert min(speeds["prompt_tokens_per_second"], speeds["generated_tokens_per_second"]) > 0
    too_long = tool("mir", "bench", model, "--seconds", "0.01", "--prompt", "700").stdout
    assert "Generation:  not measured" in too_long
