"""Generate text greedily with a decoder whose cache grows in place.

MODEL is an export with past and present tensors, such as the distilgpt2 that
bench/export_models.py writes.
"""

import argparse

import mir
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer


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
    prompt = tokenizer.encode(arguments.prompt).ids
    tokens = [*prompt, *decoder.generate(prompt, arguments.tokens)]
    print(tokens if arguments.ids else tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
