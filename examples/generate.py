"""Generate text greedily with a decoder whose cache grows in place.

MODEL is an export with past and present tensors, such as the distilgpt2 that
bench/export_models.py writes.
"""

import argparse

import mir
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer


def generate(decoder: mir.Decoder, prompt: list[int], count: int) -> list[int]:
    tokens = list(prompt)
    for _ in range(count):
        # The cache holds all but the newest tokens, so only those go in.
        feed = {
            "input_ids": np.array([tokens[decoder.length :]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(decoder.length, len(tokens))[None],
        }
        logits = decoder.run(["logits"], {x.name: feed[x.name] for x in decoder.get_inputs()})[0]
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("prompt")
    parser.add_argument("--tokenizer", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--ids", action="store_true", help="print token ids instead of text")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(arguments.tokenizer, "tokenizer.json"))
    decoder = mir.Decoder(arguments.model, backend=arguments.backend)
    tokens = generate(decoder, tokenizer.encode(arguments.prompt).ids, arguments.tokens)
    print(tokens if arguments.ids else tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
