import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native, _options, _unheeded, _values
from ._values import ModelLike, NodeArg


def _token_ids(ids: Any) -> list[int]:
    """Tokenisers give one sequence as a list, or as a batch of one."""
    array = np.asarray(ids)
    if array.ndim > 2 or (array.ndim == 2 and len(array) != 1):
        raise ValueError(f"generate takes one sequence of token ids, not the shape {array.shape}")
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(
            f"token ids are integers, not {array.dtype}; a tokeniser makes them of text"
        )
    return [int(each) for each in array.flat]


class Decoder:
    """Runs a model step after step, and keeps its key and value caches, which grow in place.

    `ties` maps each cache's output to its input. By default, an output with "present" in its name
    is tied to the input that has "past" or "past_key_values" there. The caches start empty, and
    `run` neither takes nor returns them. `cache_precision="f16"` keeps float32 caches in float16.
    The other arguments are InferenceSession's.
    `copy.copy` gives a decoder that goes on from here with caches of its own.
    """

    def __init__(
        self,
        path: ModelLike,
        *,
        ties: Mapping[str, str] | None = None,
        backend: str = "cpu",
        threads: int | None = None,
        precision: str | None = None,
        keep_float: Collection[str] = (),
        cache_precision: str | None = None,
    ) -> None:
        if cache_precision not in (None, "f32", "f16"):
            raise ValueError(f'cache_precision is "f32" or "f16", not {cache_precision!r}')
        self._decoder = _native.Decoder(
            _values.open_model(path),
            _options.native_backend(backend, threads, precision),
            list(_options.layer_names(keep_float)),
            None if ties is None else list(ties),
            [] if ties is None else list(ties.values()),
            cache_precision == "f16",
        )
        inputs, outputs = map(_values.node_args, self._decoder.signature())
        by_name = {each.name: each for each in inputs}
        self._caches = [by_name.pop(name) for name in self._decoder.tied]
        self._inputs = list(by_name.values())
        presents = set(self._decoder.tied_outputs)
        self._outputs = [each for each in outputs if each.name not in presents]

    def generate(
        self,
        ids: Any,
        max_new_tokens: int,
        *,
        stop: Collection[int] | int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        run_options: Any = None,
    ) -> Iterator[int]:
        """Adds `ids` to the sequence in the caches, and yields each token that the model adds.

        It is greedy unless `temperature`, `top_k` or `top_p` is given. It ends after yielding one
        of `stop`, which by default comes from the configuration beside the model. Nothing runs
        until the first token is asked for.
        """
        if operator.index(max_new_tokens) < 0:
            raise ValueError(f"max_new_tokens can't be {max_new_tokens}")
        _unheeded.check_run_options(run_options)
        prompt = _token_ids(ids)
        if stop is None:
            stop = self._decoder.stop_tokens()
        last = _token_ids(list(stop) if isinstance(stop, Collection) else stop)
        bits = None if seed is None else operator.index(seed) % 2**64
        sampling = _native.Sampling(temperature, top_k, top_p, bits)

        def tokens() -> Iterator[int]:
            if max_new_tokens == 0:
                self._decoder.generate(prompt, 0, sampling, run_options)
            for made in range(max_new_tokens):
                (token,) = self._decoder.generate([] if made else prompt, 1, sampling, run_options)
                yield token
                if token in last:
                    return

        return tokens()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """One step. If it raises or is stopped, the caches are as they were."""
        positions = _values.output_positions(output_names, self._outputs)
        _unheeded.check_run_options(run_options)
        inputs = _values.ordered_inputs(input_feed, self._inputs)
        results = self._decoder.run(inputs, run_options)
        return [_values.from_native(results[position]) for position in positions]

    def get_inputs(self) -> list[NodeArg]:
        return _values.copies_of(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _values.copies_of(self._outputs)

    @property
    def length(self) -> int:
        """How many positions the caches hold."""
        return self._decoder.length()

    def rewind(self, length: int = 0) -> None:
        """Forgets all after the first `length` positions. After 0, the batch size may change."""
        self._decoder.rewind(length)

    def get_caches(self) -> dict[str, Any]:
        """Copies of the caches, by their inputs' names."""
        arrays = map(_values.from_native, self._decoder.caches())
        return dict(zip(self._decoder.tied, arrays, strict=True))

    def set_caches(self, caches: Mapping[str, Any]) -> None:
        """Replaces them all, as beam search does."""
        self._decoder.set_caches(_values.ordered_inputs(caches, self._caches))

    def fresh(self) -> "Decoder":
        """A decoder with empty caches of its own that shares this one's compiled weights."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, _decoder=self._decoder.fresh())
        return other

    def __copy__(self) -> "Decoder":
        other = self.fresh()
        if self.length:
            other.set_caches(self.get_caches())
        return other
