"""Chat with a language model that speaks ChatML, such as SmolLM2-Instruct or Qwen.

FOLDER holds model.onnx and tokenizer.json, as onnxruntime-genai's builder writes them.
"""

import argparse
import sys
from pathlib import Path

import mir
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    parser.add_argument("--temperature", type=float, default=0)
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    decoder = mir.Decoder(arguments.folder / "model.onnx")

    print("> ", end="", flush=True)
    for line in sys.stdin:
        # The decoder holds the conversation so far, up to the stop token of its last answer.
        turn = f"<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
        ids = tokenizer.encode("\n" + turn if decoder.length else turn).ids
        stream = DecodeStream(skip_special_tokens=True)
        for token in decoder.generate(ids, arguments.tokens, temperature=arguments.temperature):
            print(stream.step(tokenizer, token) or "", end="", flush=True)
        print("\n> ", end="", flush=True)


if __name__ == "__main__":
    main()
