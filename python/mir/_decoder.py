from collections.abc import Collection, Mapping, Sequence
from typing import Any

from . import _native, _options, _unheeded, _values
from ._values import ModelLike, NodeArg


def _ties_by_name(inputs: Sequence[NodeArg], outputs: Sequence[NodeArg]) -> dict[str, str]:
    names = {each.name for each in inputs}
    ties = {
        output.name: past
        for output in outputs
        for word in ("past", "past_key_values")
        if "present" in output.name and (past := output.name.replace("present", word)) in names
    }
    if not ties:
        raise _native.Error("no 'present' output matches a 'past' input by name; give `ties`")
    return ties


class Decoder:
    """Runs a model step after step, and keeps its key and value caches, which grow in place.

    `ties` maps each cache's output to its input. By default, an output with "present" in its name
    is tied to the input that has "past" or "past_key_values" there. The caches start empty, and
    `run` neither takes nor returns them. The other arguments are InferenceSession's.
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
    ) -> None:
        options = _options.native_backend(backend, threads, precision)
        kept = list(_options.layer_names(keep_float))
        graph = _native.Graph(_values.open_model(path), options, kept)
        inputs, outputs = map(_values.node_args, graph.signature())
        ties = _ties_by_name(inputs, outputs) if ties is None else ties
        self._decoder = _native.Decoder(graph, options, list(ties), list(ties.values()))
        by_name = {each.name: each for each in inputs}
        self._caches = [by_name.pop(name) for name in self._decoder.tied]
        self._inputs = list(by_name.values())
        self._outputs = [each for each in outputs if each.name not in ties]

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
