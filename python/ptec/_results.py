"""What the library reports. Each result is its JSON, as the command prints it, with the keys as attributes."""

import html
import json
from types import SimpleNamespace
from typing import Any

from . import _native


class Record(SimpleNamespace):
    """A JSON object. The classes below declare the keys, and `vars()` gives them all."""


def _attributes(value: Any) -> Any:
    if isinstance(value, list):
        return [_attributes(item) for item in value]
    if not isinstance(value, dict):
        return value
    # The keys of a count of ops are data.
    counts = {key: item for key, item in value.items() if key == "ops" and isinstance(item, dict)}
    return Record(**{key: _attributes(item) for key, item in value.items()} | counts)


class Result:
    def __init__(self, as_json: str, summary: str) -> None:
        vars(self).update(vars(_attributes(json.loads(as_json))))
        self._json, self._summary = as_json, summary

    def json(self) -> str:
        """All of it, as the command writes it."""
        return self._json

    def __repr__(self) -> str:
        return self._summary.rstrip("\n")


class Layer(Record):
    """Where an op came from."""

    module: str
    op: str
    source: str


class Fallback(Layer):
    reason: str


class QuantizedLayer(Layer):
    precision: str
    reason: str
    snr_db: float | None  # None where nothing was quantized.
    output_snr_db: float | None  # Of the outputs, with this layer alone quantized. None if layers were not ranked.


class QuantizedOutput(Record):
    name: str
    snr_db: float | None
    is_selection: bool  # Whether the model picks its rows, so that the SNR says little.
    parts: list["QuantizedOutput"]  # Of an output that joins several things.


class TaskFigure(Record):
    """How far the quantized model's answers agree with the float model's."""

    name: str
    output: str | None
    value: float
    answers: int


class Detections(Record):
    kept: int
    lost: int
    invented: int


class SampleFigures(Record):
    name: str
    snr_db: float | None
    task_figures: list[float]


class SchemeComparison(Record):
    scheme: str
    file_bytes: int
    raised_layers: int
    snr_db: float | None
    task_figures: list[TaskFigure]


class Quantization(Record):
    scheme: str
    calibration_samples: int
    own_tokens: int
    measured_samples: int
    seconds: float
    outputs: list[QuantizedOutput]
    layers: list[QuantizedLayer]
    float_ops: list[QuantizedLayer]
    on_emulator: bool  # Whether the outputs' figures are from Qualcomm's emulator.
    basis: str  # What they were measured on: "unseen", "held_back", "trial", "one_sample" or "fitted".
    task_figures: list[TaskFigure]
    detections: Detections | None
    worst_samples: list[SampleFigures]
    warnings: list[str]


class RanOn(Record):
    """What ran a model."""

    name: str  # "ptec" for its own engine, or "executorch".
    release: str | None  # These two are ExecuTorch's.
    weight_cache: bool | None
    emulator: bool  # Whether a part ran on Qualcomm's emulator of the NPU.


class Verification(Result):
    """How a program compares with its export. It is true if the program passed."""

    method: str
    passed: bool
    min_snr_db: float
    ran_on: RanOn
    weights: str  # "equal", "different", or "not_compared", for which a note gives the reason.
    calls: list[Record]
    departs: Layer | None  # The first layer that differs, in a program of ptec's that failed.
    notes: list[str]

    def __bool__(self) -> bool:
        return self.passed


class Port(Record):
    """An input or output, as an app passes it. real = (byte - zero_point) * scale."""

    name: str
    input: bool
    dtype: str  # For what is no tensor, the Python type.
    sizes: list[int | None]  # The largest, if it is dynamic. None where there is no bound.
    dynamic: bool
    layout: str | None
    dim_order: list[int]
    scale: float  # 0 if it is not quantized.
    zero_point: int
    note: str


class MethodReport(Record):
    """What became of one method."""

    name: str
    delegated_ops: int
    delegate_calls: int
    kernel_ops: int
    fallback_ops: int
    fallback_calls: int
    fallbacks: list[Fallback]
    arena_bytes: int
    workspace_bytes: int
    cost_unit: str
    kv_cache: Record | None  # Of a language model on the CPU.
    expanded_bytes: int
    ports: list[Port]
    estimate: Record
    check: Record | None  # Of the NPU's partitions, on the emulator.
    quantization: Quantization | None
    verification: Verification | None


class Report(Result):
    """What a compile did. It prints as the command's summary, and a notebook shows it as the HTML report."""

    output: str
    backend: str
    oldest_runtime: str
    file_bytes: int
    weights_bytes: int
    seconds: float
    npu: Record | None
    methods: list[MethodReport]
    comparison: list[SchemeComparison]
    kernels: list[str]
    shared_state: list[str]
    text_runner: Record | None  # What an app sets in ExecuTorch's runner, for a language model.
    debug_handles: list[Layer]
    warnings: list[str]

    def __init__(self, native: _native.Report) -> None:
        super().__init__(native.json(), native.summary() + native.warnings())
        self._native = native
        self.warnings = [line.removeprefix("warning: ") for line in native.warnings().splitlines()]
        self.methods = [MethodReport(**vars(method)) for method in self.methods]
        for method, checked in zip(self.methods, native.verifications(), strict=True):
            method.verification = Verification(*checked) if checked else None

    def html(self) -> str:
        """The whole report as one page, which uses no network."""
        return self._native.html()

    def _repr_html_(self) -> str:
        # Without allow-same-origin, the page's script cannot reach the notebook.
        return (
            f'<iframe sandbox="allow-scripts" title="ptec report" srcdoc="{html.escape(self.html())}" '
            'style="width: 100%; height: 640px; border: 0"></iframe>'
        )


class Entry(Record):
    name: str
    type: str


class Description(Result):
    """What an export or a program holds."""

    torch_version: str
    inputs: list[Entry]
    outputs: list[Entry]
    ports: list[Port]
    state: list[Entry]
    symbols: list[Record]
    weight_bytes: int
    ops: dict[str, int]
    graph: list[str]  # Its lines, if it was asked for.
    # Of a .pte alone.
    methods: list[Entry]
    kernels: list[str]
    backends: list[str]
    notes: list[str]
    arena_bytes: int


class Phase(Record):
    tokens_per_second: float  # Of the median run.
    best_tokens_per_second: float
    tokens: int
    depth: int
    runs: int
    profile: list[Record]


class Generation(Result):
    """What a language model wrote."""

    text: str | None  # As the model wrote it, control characters included. None if the prompt was tokens.
    tokens: list[int]  # The new ones, without the stop token.
    end: str  # "stop_token", "max_tokens", "context" or "cancelled".
    prompt_tokens: int
    reused_tokens: int  # Those of the prompt that the cache already held.
    decode_steps: int
    prefill_seconds: float
    decode_seconds: float


class Segment(Record):
    start: float  # In seconds.
    end: float
    text: str
    tokens: list[int]


class Transcript(Result):
    """What was said."""

    file: str | None  # None if the sound was an array.
    text: str  # As the model wrote it, control characters included.
    language: str | None  # Such as "en". None if it was to be detected, and nothing was said.
    duration: float  # Of the sound, in seconds.
    segments: list[Segment]
    seconds: float  # That transcribing took.


class Quality(Result):
    """How well a language model predicts a text. What compares two models is None without a scheme."""

    model: str
    scheme: str | None
    tokens: int
    window: int
    perplexity: float
    quantized_perplexity: float | None
    top1_agreement: float | None
    kl_divergence: float | None
    ran_on: str | None  # None for ptec's engine.
    seconds: float


class Benchmark(Result):
    """How a model runs on this machine."""

    ran_on: RanOn
    notes: list[str]  # Such as that an emulator was timed.
    median_ms: float
    least_ms: float
    p90_ms: float
    p99_ms: float
    most_ms: float
    load_ms: float
    first_call_ms: float
    calls: int
    threads: int
    instruction_set: str
    weight_bytes: int
    working_bytes: int
    peak_bytes: int
    peak_gflops: float
    profile: list[Record]
    prefill: Phase | None = None  # These two are for a language model.
    decode: Phase | None = None
