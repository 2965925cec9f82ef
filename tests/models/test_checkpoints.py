"""Checkpoints' folders, against transformers."""

import json
import shutil

import numpy as np
import pytest
import torch

from checkpoints import compiled, edit_json, edit_tensors, refusal, tiny_checkpoint
from harness import mismatch, ptec, run_on_engine, run_on_stock_runtime
from stock import RUNTIMES

TOKENS = (torch.arange(1, 25) * 37 % 96)[None]
# A prompt in two parts, and then single tokens.
SPANS = [(0, 13), (13, 20), (20, 21), (21, 22), (22, 23), (23, 24)]
CALLS = [[TOKENS[:, first:end], torch.tensor([first])] for first, end in SPANS]

LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
LONGROPE = {"short_factor": [1.0, 1.1, 1.3, 1.6, 2.0, 2.5], "long_factor": [9.0] * 6, "partial_rotary_factor": 0.75}
YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "original_max_position_embeddings": 16}
GEMMA = {
    "sliding_window": 5,
    "sliding_window_pattern": 2,
    "query_pre_attn_scalar": 24,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
MODELS = {
    "llama2": ("llama", {"num_key_value_heads": 4, "dtype": torch.float16, "shard_size": "60KB"}),
    "llama3": ("llama", {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0} | LLAMA3, "head_dim": 32}),
    "linear_biased": (
        "llama",
        {"rope_parameters": {"rope_type": "linear", "factor": 4.0}, "attention_bias": True, "mlp_bias": True},
    ),
    "smollm2": ("llama", {"tie_word_embeddings": True, "dtype": torch.bfloat16, "rms_norm_eps": 1e-2}),
    "yarn": ("qwen2", {"rope_parameters": YARN}),
    "yarn_tuned": (
        "llama",
        {
            "rope_parameters": YARN
            | {"truncate": False, "beta_fast": 2, "beta_slow": 0.5, "mscale": 2.0, "mscale_all_dim": 0.5}
        },
    ),
    "mistral": ("mistral", {"sliding_window": 6}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"head_dim": 32, "tie_word_embeddings": True}),
    "phi3": ("phi3", {"sliding_window": 7}),
    "phi3_longrope": (
        "phi3",
        {"rope_parameters": {"rope_type": "longrope"} | LONGROPE, "original_max_position_embeddings": 32},
    ),
    "gemma3_text": ("gemma3_text", GEMMA),
    "gemma3": ("gemma3", GEMMA),
}


def make(folder, name):
    architecture, config = MODELS[name]
    return tiny_checkpoint(folder, architecture, **config)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    return folder, tiny_checkpoint(folder)(TOKENS).logits


@pytest.fixture
def llama(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "llama")


@pytest.mark.parametrize("name", MODELS)
def test_logits_are_those_of_transformers(tmp_path, name):
    folder = tmp_path / name
    logits = make(folder, name)(TOKENS).logits
    for results in (run_on_engine(folder, CALLS), run_on_stock_runtime(compiled(folder), CALLS)):
        for (got,), (_, end) in zip(results, SPANS, strict=True):
            assert mismatch(got, logits[:, end - 1]) is None


@pytest.mark.parametrize(
    "name, older",
    [
        ("llama3", {"rope_theta": 500, "rope_scaling": {"rope_type": "llama3"} | LLAMA3}),
        ("linear_biased", {"rope_scaling": {"type": "linear", "factor": 4}}),
        (
            "yarn",
            {"rope_theta": 100, "rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 16}},
        ),
        ("phi3_longrope", {"rope_scaling": {"type": "su"} | LONGROPE}),
        ("gemma3_text", GEMMA | {"rope_theta": 1e6, "rope_local_base_freq": 1e4}),
        ("qwen2", {"rope_scaling": None, "use_mrope": False}),
    ],
)
def test_older_settings_give_the_same_program(tmp_path, name, older):
    folder = tmp_path / name
    make(folder, name)
    expected = compiled(folder).read_bytes()
    edit_json(folder / "config.json", without=("rope_parameters", "layer_types"), **older)
    assert compiled(folder).read_bytes() == expected


def test_all_logits(llama, original):
    for results in (run(compiled(llama, "--all-logits"), CALLS) for run in (run_on_engine, run_on_stock_runtime)):
        assert mismatch(torch.cat([got for (got,) in results], 1), original[1]) is None


def test_rotary_tables_are_not_quantized(llama):
    edit_json(llama / "config.json", max_position_embeddings=8192)
    flags = ("--context", 8192, "--quantize", "8da4w", "--keep-float", "*_proj", "--keep-float", "lm_head")
    pte = compiled(llama, *flags, "--keep-float", "*embed_tokens", "--kv-cache", "f32")
    assert mismatch(run_on_engine(pte, CALLS[:1])[0][0], run_on_engine(llama, CALLS[:1])[0][0]) is None


def test_a_method_for_each_size(llama, original):
    pte = compiled(llama, "--shape", "tokens=1,13", "--shape", "tokens=1,1", "--state", "shared", "--verify")
    assert mismatch(run_on_stock_runtime(pte, CALLS[:1])[0][0], original[1][:, 12]) is None
    first = [TOKENS[:, :1], torch.tensor([0])]
    assert mismatch(run_on_stock_runtime(pte, [first], "forward_1x1")[0][0], original[1][:, 0]) is None
    calls = [(0, "forward", CALLS[0]), (0, "forward_1x1", [TOKENS[:, 13:14], torch.tensor([13])])]
    for runtime in RUNTIMES:
        assert mismatch(runtime.session([pte], calls, "shared")[1][0], original[1][:, 13]) is None


@pytest.mark.parametrize(
    "flags, context, chunk", [((), 2048, 128), (("--context", 40), 40, 40), (("--chunk", 8), 2048, 8)]
)
def test_context_and_chunk(llama, flags, context, chunk):
    edit_json(llama / "config.json", max_position_embeddings=8192)
    text = ptec("inspect", llama, "--graph", *flags).stdout
    assert f"f32[1,2,{context},16]" in text and f"n from 1 to {chunk}\n" in text
    assert "model.layers.1.self_attn.q_proj" in text


def test_stop_tokens_come_from_the_generation_config_first(llama):
    edit_json(llama / "generation_config.json", eos_token_id=[5, 7])
    assert [int(token) for token in run_on_stock_runtime(compiled(llama), [[]], "get_eos_ids")[0]] == [5, 7]
    (llama / "generation_config.json").unlink()
    assert [int(token) for token in run_on_stock_runtime(compiled(llama), [[]], "get_eos_ids")[0]] == [2]
    named = {"eos_token": "<end>", "added_tokens_decoder": {"8": {"content": "<other>"}, "9": {"content": "<end>"}}}
    (llama / "tokenizer_config.json").write_text(json.dumps(named))
    assert [int(token) for token in run_on_stock_runtime(compiled(llama), [[]], "get_eos_ids")[0]] == [2, 9]


def test_f16(llama, original):
    (logits,) = run_on_stock_runtime(compiled(llama, "--dtype", "f16"), CALLS[:2])[1]
    assert mismatch(logits, original[1][:, 19].half()) is None


def test_the_default_output_is_beside_the_folder(llama):
    folder = llama.rename(llama.with_name("Llama-3.2-1B"))
    assert ptec("compile", f"{folder}/").returncode == 0
    assert ptec("verify", folder, f"{folder}.pte").returncode == 0
    assert ptec("compile", ".", cwd=folder).returncode == 2


def test_its_files_are_not_overwritten(llama):
    assert "is also an input" in refusal(llama, "--report", llama / "config.json")


def test_links_byte_order_marks_and_crlf(tmp_path):
    blobs, folder = tmp_path / "blobs", tmp_path / "snapshot"
    make(blobs, "llama2")
    expected = compiled(blobs).read_bytes()
    folder.mkdir()
    for file in blobs.iterdir():
        if file.suffix == ".json":
            file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        (folder / file.name).symlink_to(f"../blobs/{file.name}")
    assert len(list(folder.glob("*.safetensors"))) > 2
    assert compiled(folder).read_bytes() == expected


def test_a_shard_is_in_the_folder(llama):
    outside = (llama / "model.safetensors").rename(llama.parent / "outside")
    for name in ("../outside", str(outside), "..", "..\\outside", "outside\0", "", 1):
        (llama / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"lm_head.weight": name}}))
        assert "not the name of a file in the folder\n  help: keep every shard" in refusal(llama)


def test_a_folder_and_its_shards_may_have_any_name(llama):
    expected = compiled(llama).read_bytes()
    folder, shard = llama.rename(llama.with_name("naïve 模型")), "one öf 1.safetensors"
    weights = (folder / "model.safetensors").rename(folder.parent / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"lm_head.weight": shard}}))
    assert f"its shard {shard} is missing\n  help: download" in refusal(folder)
    weights.rename(folder / shard)
    assert compiled(folder).read_bytes() == expected


def test_a_tied_weight_may_be_stored_twice_if_it_is_the_same(llama):
    edit_json(llama / "config.json", tie_word_embeddings=True)
    assert "set tie_word_embeddings to false" in refusal(llama)
    edit_tensors(llama, lambda all: all.update({"lm_head.weight": all["model.embed_tokens.weight"].clone()}))
    twice = compiled(llama).read_bytes()
    edit_tensors(llama, lambda all: all.pop("lm_head.weight"))
    assert compiled(llama).read_bytes() == twice


def test_weights_that_differ_in_one_element_do_not_fit_the_program(llama):
    old = shutil.copy(compiled(llama, "--weights", llama.parent / "old.ptd"), llama.parent / "old.pte")
    edit_tensors(llama, lambda all: all["lm_head.weight"][77, 33].add_(1))
    compiled(llama, "--weights", llama.parent / "new.ptd")
    np.savez(call := llama.parent / "call.npz", *CALLS[0])
    statuses = [ptec("run", old, call, "--weights", llama.parent / ptd).returncode for ptd in ("old.ptd", "new.ptd")]
    assert statuses == [0, 1]


@pytest.mark.parametrize(
    "setting, named",
    [
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "dynamic"),
        ({"rope_parameters": {"mscale": 2.0}}, "rope_parameters.mscale"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ({"hidden_act": "relu"}, "relu"),
        ({"sliding_window": 8}, "sliding_window"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"is_causal": False}, "is_causal"),
        ({"num_hidden_layers": 3}, "no tensor called model.layers.2."),
        ({"num_hidden_layers": 1}, "model.layers.1.input_layernorm.weight has no place"),
        ({"intermediate_size": 64}, "gate_proj.weight is f32[128,64]"),
    ],
)
def test_what_it_cannot_build_is_sent_to_the_export_route(llama, setting, named):
    edit_json(llama / "config.json", **setting)
    message = refusal(llama)
    assert named in message and "torch.export" in message


@pytest.mark.parametrize(
    "setting, flags, words",
    [
        ({"num_attention_heads": 0}, (), "num_attention_heads cannot be 0"),
        ({"num_key_value_heads": 3}, (), "cannot share"),
        ({"num_hidden_layers": 2**31 - 1}, (), "num_hidden_layers cannot be"),
        ({"head_dim": 15}, (), "cannot rotate"),
        ({"hidden_size": "64"}, (), "not a whole number"),
        ({"vocab_size": None}, (), "vocab_size is missing"),
        ({"rms_norm_eps": float("nan")}, (), "not a number"),
        ({}, ("--context", 65), "more than the model's 64"),
        ({}, ("--chunk", 65), "do not fit a context of 64"),
        ({}, ("--shape", "tokens=2,4"), "--shape tokens=1,N"),
        ({}, ("--bound", 8), "--chunk"),
    ],
)
def test_impossible_settings(llama, setting, flags, words):
    edit_json(llama / "config.json", **setting)
    assert words in refusal(llama, *flags)


def test_keys_that_transformers_ignores_are_no_reason_to_refuse(llama):
    expected = compiled(llama).read_bytes()
    older = {"add_cross_attention": False, "length_penalty": 1.0, "pruned_heads": {}, "torchscript": False}
    foreign = {"perceiver_config": {"resampler_depth": 6}, "use_resampler": False, "qk_layer_norms": False}
    edit_json(llama / "config.json", **older, **foreign, neftune_noise_alpha=0.0, unsloth_fixed=True)
    assert compiled(llama).read_bytes() == expected


def test_unknown_keys_are_listed_together_and_can_be_ignored(llama):
    expected = compiled(llama).read_bytes()
    edit_json(llama / "config.json", first=1, second="\x1b[2J", rope_parameters={"third": [3]})
    message = refusal(llama)
    assert all(words in message for words in ("3 keys", "first is 1", "second is", "rope_parameters.third is [3]"))
    assert "--ignore-unknown-keys" in message and "\x1b" not in message
    assert compiled(llama, "--ignore-unknown-keys").read_bytes() == expected
    assert ptec("generate", llama, "--tokens", 1, "--max-tokens", 1, "--ignore-unknown-keys").returncode == 0
    edit_json(llama / "config.json", is_causal=False)
    assert "is_causal" in refusal(llama, "--ignore-unknown-keys")


def test_yarn_lengthens_the_context(llama):
    edit_json(llama / "config.json", rope_parameters={"rope_type": "yarn", "factor": 2.0})
    assert "more than the model's 128" in refusal(llama, "--context", 129)


def test_longrope_stops_at_its_first_context(tmp_path):
    make(tmp_path / "phi", "phi3_longrope")
    assert "longrope" in refusal(tmp_path / "phi", "--context", 33)


def test_damaged_and_missing_files(llama):
    weights = llama / "model.safetensors"
    edit_tensors(llama, lambda all: all.update({"model.norm.weight": torch.ones(64, dtype=torch.int8)}))
    assert "model.norm.weight is i8[64]" in refusal(llama)
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "cut short" in refusal(llama)
    weights.unlink()
    assert "neither model.safetensors nor" in refusal(llama)
    (llama / "config.json").write_text("{")
    assert "config.json: it is not a JSON object" in refusal(llama)
    (llama / "config.json").unlink()
    assert "no config.json" in refusal(llama)


def test_an_export_takes_no_context(llama):
    assert "for a checkpoint's folder" in refusal(llama / "model.pt2", "--context", 8)
