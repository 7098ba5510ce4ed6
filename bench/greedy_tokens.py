"""Check that examples/generate.py picks PyTorch's tokens with each export of distilgpt2."""

import json
import os
import subprocess
import sys
from pathlib import Path

# PyTorch and transformers may load these peers, which report usage unless told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import transformers as hf

NAME = "distilbert/distilgpt2"
PROMPT = "The best thing about a compiler is"
COUNT = 32


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("usage: greedy_tokens.py MODEL...")
    ids = hf.AutoTokenizer.from_pretrained(NAME)(PROMPT, return_tensors="pt")
    model = hf.AutoModelForCausalLM.from_pretrained(NAME)
    expected = model.generate(**ids, do_sample=False, max_new_tokens=COUNT)[0].tolist()
    example = Path(__file__).parents[1] / "examples/generate.py"
    for path in sys.argv[1:]:
        command = [sys.executable, str(example), path, PROMPT, "--tokens", str(COUNT), "--ids"]
        if json.loads(subprocess.check_output(command)) != expected:
            sys.exit(f"{path}: the tokens differ from PyTorch's")
        print(f"{path}: the same {COUNT} tokens as PyTorch")


if __name__ == "__main__":
    main()
