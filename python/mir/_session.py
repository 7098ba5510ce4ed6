import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from . import _native, _options, _providers, _unheeded, _values
from ._binding import IOBinding
from ._converters import Converter
from ._ort_value import OrtValue
from ._providers import Providers
from ._values import ModelLike, NodeArg
from ._warnings import warn


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    graph_description: str = ""


@dataclass(frozen=True)
class _Settings:
    backend: str
    threads: int | None
    precision: str | None
    optimize: bool
    dimensions: dict[str, int]
    flush_denormals: bool = False
    stream: int = 0
    keep_float: tuple[str, ...] = ()
    skip_padding: bool = False
    converters: tuple[Converter, ...] = ()


def _completed(declared: NodeArg, inferred: NodeArg) -> NodeArg:
    """A file may leave an output's type or shape out, and may name a size that is in fact fixed."""
    if len(declared.shape) != len(inferred.shape) or not declared.type:
        return inferred
    pairs = zip(declared.shape, inferred.shape, strict=True)
    return replace(
        declared, shape=[new if int in (type(old), type(new)) else old for old, new in pairs]
    )


def _dimension_overrides(options: Any, model: ModelLike) -> dict[str, int]:
    """One set of options may serve several models, and name dimensions that this one lacks."""
    overrides: dict[str, int] = getattr(options, "_dimensions", {})
    if not overrides or (description := _values.open_model(model).describe()) is None:
        return overrides
    names = {extent for each in _values.node_args(description[0]) for extent in each.shape}
    return {name: value for name, value in overrides.items() if name in names}


class InferenceSession:
    """A compiled model: an ONNX, .mir or text file, or the bytes of one.

    `backend` is "cpu", "cuda" or "interpreter". `threads` defaults to every CPU that the process
    may use, and `precision` to the model's own. "int8" and "int4" quantise a float model, but for
    the layers that `keep_float` names. With `skip_padding`, padded positions are not computed, and
    are 0 in the outputs. `converters` add operators. onnxruntime's arguments work too, by name or
    in its order: `InferenceSession(path, sess_options, providers)`.

    Any number of threads may call `run` at once. A pickle holds the model itself, not its path.
    """

    def __init__(
        self,
        path: ModelLike | None = None,
        backend: Any = None,
        threads: Any = None,
        precision: Any = None,
        *,
        path_or_bytes: ModelLike | None = None,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[str, Any]] | None = None,
        dimensions: Mapping[str, int] | None = None,
        keep_float: Collection[str] = (),
        skip_padding: bool = False,
        converters: Collection[Converter] = (),
        disabled_optimizers: Collection[str] | None = None,
        enable_fallback: int = 1,
    ) -> None:
        model = path if path is not None else path_or_bytes
        if model is None:
            raise TypeError("InferenceSession needs a model")
        if hasattr(backend, "graph_optimization_level"):
            sess_options, backend = backend, None
        if isinstance(threads, list | tuple):
            providers, threads = threads, None
        if isinstance(precision, list | tuple):
            provider_options, precision = precision, None
        if not isinstance(backend, str | None):
            raise TypeError(f'backend is a name such as "cpu", not {backend!r}')
        options = sess_options or _options.SessionOptions()
        _unheeded.check_session_options(options)
        if disabled_optimizers:
            warn("MIR ignores disabled_optimizers, because its passes are not onnxruntime's")
        backend, stream = _providers.backend_for(providers, provider_options, named=backend)
        settings = _Settings(
            backend,
            threads if threads is not None else options.intra_op_num_threads,
            precision,
            int(options.graph_optimization_level) != 0,
            {**_dimension_overrides(options, model), **(dimensions or {})},
            _options.flushes_denormals(options),
            stream,
            _options.layer_names(keep_float),
            bool(skip_padding),
            tuple(converters),
        )
        self._open(model, settings, _options.config_entry(options, _options.DATA_FOLDER_ENTRY))
        self._describe()

    def _open(self, model: ModelLike, settings: _Settings, data_folder: str = "") -> None:
        backend = _options.native_backend(
            settings.backend, settings.threads, settings.precision, settings.stream
        )
        source = _values.open_model(model)
        if data_folder:
            source = source.with_data_folder(os.path.abspath(data_folder))
        self._warnings = _native.Warnings()
        self._session = _native.Session(
            source,
            backend,
            settings.optimize,
            settings.dimensions,
            list(settings.keep_float),
            settings.skip_padding,
            [each._row() for each in settings.converters],
            self._warnings,
        )
        self._pass_on_warnings()
        self._settings = settings
        self._stream = settings.stream or _values.DEFAULT_STREAM
        self._overridable = self._declared_inputs(self._session.overridable_names)

    def _pass_on_warnings(self) -> None:
        for message in self._warnings.take():
            warn(message)

    def _declared_inputs(self, names: Sequence[str]) -> list[NodeArg]:
        if not names or (description := self._session.describe()) is None:
            return []
        by_name = {each.name: each for each in _values.node_args(description[0])}
        return [by_name[name] for name in names]

    def _describe(self) -> None:
        inferred = [_values.node_args(rows) for rows in self._session.signature() or ()]
        description = self._session.describe()
        self._metadata = ModelMetadata(*description[2]) if description else ModelMetadata()
        if description is None or (inferred and not self._session.is_onnx):
            self._inputs, self._outputs = inferred
            return
        self._inputs = self._declared_inputs(self._session.input_names)
        self._outputs = _values.node_args(description[1])
        if inferred:
            self._inputs = list(map(_completed, self._inputs, inferred[0]))
            self._outputs = list(map(_completed, self._outputs, inferred[1]))

    def _ordered(self, feed: Mapping[str, Any]) -> tuple[list[Any], list[str]]:
        """The values, and the names of the initializers that the last of them stand in for."""
        if not self._overridable or not isinstance(feed, Mapping):
            return _values.ordered_inputs(feed, self._inputs, self._stream), []
        fed = [each for each in self._overridable if each.name in feed]
        values = _values.ordered_inputs(feed, self._inputs + fed, self._stream)
        return values, [each.name for each in fed]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The named outputs, or all of them, as NumPy arrays. The others are not computed.

        Contiguous NumPy and DLPack inputs are read where they lie, on the GPU too.
        """
        return self._run(output_names, input_feed, run_options, stays_on_gpu=False)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[OrtValue]:
        """The outputs are on the CPU. `io_binding` leaves them on the GPU."""
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        iobinding._run(self, run_options)

    def _run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any,
        stays_on_gpu: bool,
    ) -> list[Any]:
        wanted = _values.output_names(output_names, self._outputs)
        self._check_run_options(run_options)
        inputs, fed = self._ordered(input_feed)
        flushes = self._settings.flush_denormals
        results = self._session.run(inputs, fed, wanted, run_options, flushes, stays_on_gpu)
        if self._settings.skip_padding:
            self._pass_on_warnings()
        return [_values.from_native(result) for result in results]

    def run_into(
        self, outputs: Mapping[str, Any], input_feed: Mapping[str, Any], run_options: Any = None
    ) -> None:
        """Writes every output straight into the NumPy or DLPack array that `outputs` has for it."""
        _values.check_names(outputs, self._outputs, "output")
        places = [
            _values.as_place(outputs[each.name], each, self._stream) for each in self._outputs
        ]
        self._check_run_options(run_options)
        inputs, fed = self._ordered(input_feed)
        self._session.run_into(inputs, fed, places, run_options, self._settings.flush_denormals)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(outputs, user_data, error_message)`."""

        def run_and_report(feed: Mapping[str, Any]) -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=run_and_report, args=(dict(input_feed),)).start()

    def _check_run_options(self, options: Any) -> None:
        if options is not None:
            _unheeded.check_run_options(options, self.get_overridable_initializers)

    def release_memory(self) -> None:
        """Frees the working memory of finished runs. The weights stay."""
        self._session.release_memory()

    def get_inputs(self) -> list[NodeArg]:
        return _values.copies_of(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _values.copies_of(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that needn't be fed. Feeding a new set of them costs a compilation."""
        return _values.copies_of(self._overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> _options.SessionOptions:
        """New options, with the settings that this session heeds."""
        options = _options.SessionOptions(intra_op_num_threads=self._settings.threads or 0)
        if not self._settings.optimize:
            options.graph_optimization_level = _options.GraphOptimizationLevel.ORT_DISABLE_ALL
        if self._settings.flush_denormals:
            options.add_session_config_entry(_options.DENORMALS_ENTRY, "1")
        for name, value in self._settings.dimensions.items():
            options.add_free_dimension_override_by_name(name, value)
        return options

    def disable_fallback(self) -> None:
        """Does nothing: a session never moves to another provider after an error."""

    def get_providers(self) -> list[str]:
        on_gpu = [_options.CUDA_PROVIDER] if self._settings.backend == "cuda" else []
        return [*on_gpu, _options.CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {provider: {} for provider in self.get_providers()}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[dict[str, Any]] | None = None,
    ) -> None:
        backend, stream = _providers.backend_for(providers, provider_options)
        if (backend, stream) != (self._settings.backend, self._settings.stream):
            contents, settings, *description = self.__getstate__()
            self.__setstate__(
                (contents, replace(settings, backend=backend, stream=stream), *description)
            )

    def __getstate__(self) -> tuple[Any, ...]:
        # The .mir form has the external weights in it.
        contents = self._session.to_binary()
        # A stream means nothing in another process.
        settings = replace(self._settings, stream=0)
        return contents, settings, self._inputs, self._outputs, self._metadata

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        contents, settings, self._inputs, self._outputs, self._metadata = state
        self._open(contents, settings)
