"""How each kind of checkpoint is exported: its inputs, their sizes, and the outputs that are kept."""

import inspect
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim

from . import _examples
from ._errors import Error
from ._hub import OWN_EXPORT, Checkpoint
from ._pooling import pooling, step_after_pooling
from ._pretrained import NO_CODE, load_model, load_tokenizer
from ._sizes import Axis, Sizes
from ._text import PROCESSOR_FILES, has_any, read_json

LONGEST_TEXT, USUAL_TEXT = 512, 128
LONGEST_SECONDS, USUAL_SECONDS = 30, 5
DEFAULT_CONTEXT, DEFAULT_CHUNK = 2048, 128
# A backbone halves a picture five times, and PyTorch traces as if no size were 1.
SMALLEST_EDGE = 64


@dataclass
class Recipe:
    inputs: list[str]
    axes: list[Axis]  # Of every input.
    example: Callable[..., Sequence[Any]]  # Makes the inputs, given a size for each axis.
    forward: Callable[..., dict[str, Any]]


def named_outputs(model: Any, checkpoint: Checkpoint, inputs: Sequence[str]) -> Callable[..., dict[str, Any]]:
    forward = model.forward
    wants_states = checkpoint.architecture.endswith("ForMaskedLM") and not checkpoint.modules

    def call(*tensors: Any) -> dict[str, Any]:
        found = dict(forward(**dict(zip(inputs, tensors, strict=True)), output_hidden_states=wants_states))
        if wants_states:
            found["last_hidden_state"] = found["hidden_states"][-1]
        return {name: found[name] for name in checkpoint.outputs if name in found}

    return call


def embedding(model: Any, checkpoint: Checkpoint, encode: Callable[..., dict[str, Any]]) -> Callable[..., Any]:
    pool = pooling(*checkpoint.modules[0])
    steps = [step_after_pooling(*module) for module in checkpoint.modules[1:]]
    model.after_pooling = torch.nn.ModuleList(step for step in steps if isinstance(step, torch.nn.Module))

    def call(input_ids: Any, attention_mask: Any) -> dict[str, Any]:
        rows = pool(encode(input_ids, attention_mask)["last_hidden_state"], attention_mask)
        for step in steps:
            rows = step(rows)
        return {"embedding": rows}

    return call


def most_tokens(model: Any) -> int:
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    # RoBERTa and its kin count positions from after their padding token.
    if getattr(table, "padding_idx", None) is not None:
        return int(table.num_embeddings - table.padding_idx - 1)  # type: ignore[union-attr]
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    return limit if limit > 0 else Axis.limit


def text_recipe(model: Any, checkpoint: Checkpoint, tokenizer: Any) -> Recipe:
    is_for_single_texts = checkpoint.modules or checkpoint.architecture.endswith("ForTokenClassification")
    takes_pairs = getattr(model.config, "type_vocab_size", 0) > 1 and not is_for_single_texts
    inputs = ["input_ids", "attention_mask", *(["token_type_ids"] if takes_pairs else [])]
    limit = most_tokens(model)
    trained_for = read_json(checkpoint.folder / "sentence_bert_config.json").get("max_seq_length")
    most = min(trained_for or limit, limit, LONGEST_TEXT)

    def example(batch: int, length: int) -> list[Any]:
        ids = _examples.tokens(tokenizer, model.config.get_text_config().vocab_size, length).repeat(batch, 1)
        return [ids, torch.ones_like(ids), torch.zeros_like(ids)][: len(inputs)]

    forward = named_outputs(model, checkpoint, inputs)
    axes = [Axis(1), Axis(min(USUAL_TEXT, most), most, limit=limit)]
    return Recipe(inputs, axes, example, embedding(model, checkpoint, forward) if checkpoint.modules else forward)


def scaled_picture(mean: Any, deviation: Any) -> Callable[..., list[Any]]:
    def example(batch: int, channels: int, height: int, width: int) -> list[Any]:
        pixels = torch.stack([_examples.picture(height, width)[torch.arange(channels) % 3] for _ in range(batch)])
        return [(pixels - torch.as_tensor(mean).view(-1, 1, 1)) / torch.as_tensor(deviation).view(-1, 1, 1)]

    return example


def picture_axes(channels: int, height: int, width: int, longest: int = 0) -> list[Axis]:
    edges = [Axis(edge, longest, min(SMALLEST_EDGE, edge) if longest else 1) for edge in (height, width)]
    return [Axis(1), Axis(channels, least=channels, limit=channels), *edges]


def timm_recipe(model: Any) -> Recipe:
    settings, forward = model.pretrained_cfg, model.forward
    output = "logits" if model.num_classes else "embedding"
    example = scaled_picture(settings["mean"], settings["std"])
    return Recipe(["pixel_values"], picture_axes(*settings["input_size"]), example, lambda x: {output: forward(x)})


def picture_recipe(model: Any, checkpoint: Checkpoint) -> Recipe:
    from transformers import AutoImageProcessor

    forward = named_outputs(model, checkpoint, ["pixel_values"])
    if not has_any(checkpoint.folder, PROCESSOR_FILES):
        size = getattr(model.config, "image_size", 224)
        edges = [size, size] if isinstance(size, int) else size
        axes = picture_axes(getattr(model.config, "num_channels", 3), *edges)
        return Recipe(["pixel_values"], axes, scaled_picture(0.5, 0.25), forward)
    processor = AutoImageProcessor.from_pretrained(checkpoint.folder, **NO_CODE)

    def processed(byte: int, width: int) -> Any:
        plain = torch.full((3, 256, width), byte, dtype=torch.uint8)
        return processor(images=plain, return_tensors="pt")["pixel_values"][0]

    # These show its scaling, and whether it keeps a picture's shape, as DETR's does.
    black, white, wide = processed(0, 256), processed(255, 256), processed(0, 512)
    deviation = 1 / (white - black)[:, 0, 0]
    channels, height, width = black.shape
    axes = picture_axes(channels, height, width, 0 if wide.shape == black.shape else wide.shape[-1])
    return Recipe(["pixel_values"], axes, scaled_picture(-black[:, 0, 0] * deviation, deviation), forward)


def sound_recipe(model: Any, checkpoint: Checkpoint) -> Recipe:
    settings = read_json(checkpoint.folder / PROCESSOR_FILES[0])
    settings = settings or read_json(checkpoint.folder / PROCESSOR_FILES[1]).get("feature_extractor", {})
    rate = settings.get("sampling_rate", 16000)

    def example(batch: int, length: int) -> list[Any]:
        wave = _examples.voice(length, rate)
        return [(wave / wave.std() if settings.get("do_normalize", True) else wave).repeat(batch, 1)]

    axes = [Axis(1), Axis(USUAL_SECONDS * rate, LONGEST_SECONDS * rate, least=rate // 10)]
    return Recipe(["input_values"], axes, example, named_outputs(model, checkpoint, ["input_values"]))


def traced(model: Any, forward: Callable[..., Any], inputs: dict[str, Any], dynamic_shapes: Any) -> Any:
    """The model gets a new forward rather than a wrapper, so that its layers keep their names."""
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in inputs]
    forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    model.forward = forward
    return torch.export.export(model, tuple(inputs.values()), dynamic_shapes=dynamic_shapes, strict=False)


def varying(sizes: range) -> Any:
    return Dim.DYNAMIC(min=sizes[0], max=sizes[-1]) if len(sizes) > 1 else Dim.STATIC


def export_by(recipe: Recipe, model: Any, sizes: Sizes) -> Any:
    ranges = sizes.for_inputs(recipe.inputs).ranges(recipe.inputs, recipe.axes)
    # PyTorch takes an axis of 1 in the example to be fixed.
    usual = [min(max(axis.usual, 2, each[0]), each[-1]) for axis, each in zip(recipe.axes, ranges, strict=True)]

    def forward(*tensors: Any) -> dict[str, Any]:
        for other in tensors[1:]:
            for size, same in zip(tensors[0].shape, other.shape, strict=True):
                torch._check(size == same)
        return recipe.forward(*tensors)

    example = dict(zip(recipe.inputs, recipe.example(*usual), strict=True))
    return traced(model, forward, example, [[varying(each) for each in ranges] for _ in example])


def decoder_sizes(model: Any, sizes: Sizes) -> tuple[int, range]:
    """The context, and how many tokens a call may have, as for the decoders that ptec builds."""
    sizes = sizes.for_inputs(["tokens"])
    if sizes.bounds and not sizes.among_several:
        raise Error("a language model has no size to bound", remedy="use --chunk and --context")
    # transformers' static cache is right only within a sliding window.
    window = getattr(model.config.get_text_config(), "sliding_window", None)
    limit = min(most_tokens(model), window or Axis.limit)
    context = sizes.context or min(DEFAULT_CONTEXT, limit)
    if context > limit:
        raise Error(f"a context of {context} is more than the model's {limit}", remedy="lower --context")
    if sizes.chunk > context:
        raise Error(f"{sizes.chunk} tokens do not fit a context of {context}", remedy="lower --chunk")
    chunk = sizes.chunk or min(DEFAULT_CHUNK, context)
    free = Sizes(sizes.shapes, {}, False, 0, 0, False)
    return context, free.ranges(["tokens"], [Axis(1, limit=1), Axis(chunk, chunk, limit=sizes.chunk or context)])[1]


def write_decoder(model: Any, tokenizer: Any, sizes: Sizes, path: Path) -> None:
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    context, counts = decoder_sizes(model, sizes)
    count = min(max(32, counts[0]), counts[-1], max(context // 2, counts[0], 2))
    length = count + counts[0] if count + counts[0] <= context else count
    text = _examples.tokens(tokenizer, model.config.get_text_config().vocab_size, length)[None]
    expected = model(text, use_cache=False).logits[0, -1]
    model.generation_config.use_cache, model.generation_config.cache_implementation = True, "static"
    cached = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=context)
    if not sizes.all_logits:
        model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: (inputs[0][:, -1:],))
    step, decode = cached.forward, model.forward
    takes_positions = "position_ids" in inspect.signature(decode).parameters

    def forward(tokens: Any, input_pos: Any) -> dict[str, Any]:
        positions = input_pos + torch.arange(tokens.shape[1])
        # Left to count them, OPT makes a tensor as long as the text so far, which cannot be traced.
        if takes_positions:
            model.forward = partial(decode, position_ids=positions[None])
        logits = step(input_ids=tokens, cache_position=positions)
        return {"logits": logits if sizes.all_logits else logits[:, -1]}

    first = {"tokens": text[:, :count].clone(), "input_pos": torch.tensor([0])}
    program = traced(cached, forward, first, [[Dim.STATIC, varying(counts)], [Dim.STATIC]])
    stops = {"eos_token_id": model.generation_config.eos_token_id}
    torch.export.save(program, path, extra_files={"ptec_decoder.json": json.dumps(stops)})

    # A model that keeps state elsewhere, or counts positions its own way, exports without complaint.
    exported = program.module()
    found = exported(*first.values())
    if length > count:
        found = exported(text[:, count:], torch.tensor([count]))
    if not (found["logits"].flatten(0, -2)[-1] - expected).norm() <= 1e-3 * expected.norm():
        raise Error("with a static cache it does not give its own results", remedy=OWN_EXPORT)


def recipe_for(model: Any, checkpoint: Checkpoint, tokenizer: Any) -> Recipe:
    if checkpoint.is_timm:
        return timm_recipe(model)
    if model.main_input_name == "pixel_values":
        return picture_recipe(model, checkpoint)
    if model.main_input_name == "input_values" and hasattr(model.config, "conv_kernel"):
        return sound_recipe(model, checkpoint)
    takes = inspect.signature(model.forward).parameters
    needs_more = "pixel_values" in takes or ("decoder_input_ids" in takes and model.base_model is model)
    if model.main_input_name == "input_ids" and not needs_more:
        return text_recipe(model, checkpoint, tokenizer)
    raise Error(f"{type(model).__name__} takes something other than one text, picture or waveform", remedy=OWN_EXPORT)


def write_export(checkpoint: Checkpoint, scratch: Path, sizes: Sizes) -> Path:
    """Beside it go the tokenizer and the settings for pictures or sound, where ptec looks for them."""
    if (sizes.context or sizes.chunk or sizes.all_logits) and not (checkpoint.is_decoder or sizes.among_several):
        raise Error("--context, --chunk and --all-logits are for a language model", remedy="use --bound or --shape")
    if torch.__version__ < "2.9":
        raise Error(f"exporting it needs PyTorch 2.9, not {torch.__version__}", remedy="pip install --upgrade torch")
    model = load_model(checkpoint)
    tokenizer = load_tokenizer(checkpoint) if getattr(model, "main_input_name", "") == "input_ids" else None
    # The same checkpoint gives the same example, and so the same program.
    torch.manual_seed(0)
    path = scratch / "export.pt2"
    if checkpoint.is_decoder:
        write_decoder(model, tokenizer, sizes, path)
    else:
        torch.export.save(export_by(recipe_for(model, checkpoint, tokenizer), model, sizes), path)
    if tokenizer is not None:
        tokenizer.save_pretrained(scratch)
    for name in ["config.json"] if checkpoint.is_timm else PROCESSOR_FILES:
        if (checkpoint.folder / name).exists():
            shutil.copyfile(checkpoint.folder / name, scratch / name)
    return path
