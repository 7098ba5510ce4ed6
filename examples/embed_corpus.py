"""Embeds each line of some text files with a sentence encoder, on Ray Data.

    pip install 'ray[data]' 'tokenizers<1'
    ray get-auth-token --generate  # Once, if your Ray asks for a token.
    ray start --head
    python examples/embed_corpus.py minilm.onnx tokenizer.json corpus.txt embeddings/

The session is compiled once here and pickled, model and all, so the workers need no copy of the
file. No padding is computed, so batches need no sorting by length. It joins
the cluster at RAY_ADDRESS, or else the one that runs on this machine.
"""

import argparse
from pathlib import Path
from typing import Any

import mir
import numpy as np
import ray
from tokenizers import Tokenizer


class Embedder:
    def __init__(self, session: Any, tokenizer: Tokenizer) -> None:
        self.session: mir.InferenceSession = ray.get(session)
        self.tokenizer = tokenizer

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        encoded = self.tokenizer.encode_batch(list(batch["text"]))
        arrays = {
            "input_ids": np.array([each.ids for each in encoded]),
            "token_type_ids": np.array([each.type_ids for each in encoded]),
            "attention_mask": np.array([each.attention_mask for each in encoded]),
        }
        feed = {each.name: arrays[each.name] for each in self.session.get_inputs()}
        tokens = self.session.run(None, feed)[0]
        pooled = (tokens * arrays["attention_mask"][:, :, None].astype(tokens.dtype)).sum(axis=1)
        return {**batch, "embedding": pooled / np.linalg.norm(pooled, axis=1, keepdims=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("tokenizer", type=Path, help="a tokenizer.json")
    parser.add_argument("corpus", type=Path, help="a text file, or a folder of them")
    parser.add_argument("output", type=Path, help="a folder for Parquet files")
    parser.add_argument("--workers", type=int, help="default: one for each CPU of the cluster")
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(args.tokenizer))
    tokenizer.enable_truncation(256)
    tokenizer.enable_padding()
    ray.init(address="auto")
    workers = args.workers or int(ray.cluster_resources()["CPU"])
    session = ray.put(mir.InferenceSession(args.model, threads=1, skip_padding=True))
    embedded = (
        ray.data.read_text(str(args.corpus.resolve()))
        .repartition(4 * workers)
        .materialize()
        .map_batches(
            Embedder,
            fn_constructor_args=(session, tokenizer),
            compute=ray.data.ActorPoolStrategy(size=workers),
            batch_size=32,
            num_cpus=1,
        )
        .materialize()  # The workers hold every CPU until they are done.
    )
    embedded.write_parquet(str(args.output.resolve()))
    print(f"Embedded {embedded.count()} lines into {args.output}")


if __name__ == "__main__":
    main()
