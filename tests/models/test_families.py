"""The families whose layers are not Llama's, against transformers."""

import copy
import functools
import itertools
import json
import shutil

import numpy as np
import pytest
import torch
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

from checkpoints import compiled, edit_json, edit_tensors, refusal, tiny_checkpoint
from harness import mismatch, ptec, run_on_engine, run_on_stock_runtime
from stock import QNN_LIBS
from tiny_text import tiny_tokenizer

LFM2 = {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"], "block_multiple_of": 32}
QWEN3_5 = {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 16,
}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
GEMMA4 = {
    "num_hidden_layers": 6,
    "layer_types": ["sliding_attention", "full_attention"] * 3,
    "sliding_window": 5,
    "head_dim": 16,
    "global_head_dim": 32,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": 259,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "final_logit_softcapping": 3.0,
}
GEMMA4_MOE = {
    "num_hidden_layers": 2,
    "sliding_window": 5,
    "head_dim": 16,
    "global_head_dim": 32,
    "hidden_size_per_layer_input": 0,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "enable_moe_block": True,
    "num_experts": 4,
    "top_k_experts": 2,
    "moe_intermediate_size": 32,
    "use_bidirectional_attention": "vision",
}
GEMMA2 = {"head_dim": 16, "sliding_window": 5, "query_pre_attn_scalar": 24}
GRANITE = {"embedding_multiplier": 3.0, "attention_multiplier": 0.2, "residual_multiplier": 0.4, "logits_scaling": 2.0}
MODELS = {
    "lfm2": ("lfm2", LFM2),
    "lfm2_biased": ("lfm2", LFM2 | {"conv_bias": True, "conv_L_cache": 5, "block_auto_adjust_ff_dim": False}),
    "qwen3_5_text": ("qwen3_5_text", QWEN3_5 | {"linear_num_key_heads": 4, "tie_word_embeddings": True}),
    "qwen3_5": ("qwen3_5", QWEN3_5 | {"dtype": torch.bfloat16}),
    "qwen3_5_moe": ("qwen3_5_moe", QWEN3_5 | EXPERTS | {"shared_expert_intermediate_size": 32}),
    "gemma2": ("gemma2", GEMMA2 | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 3.0}),
    "gemma4": ("gemma4", GEMMA4),
    "gemma4_moe": ("gemma4_text", GEMMA4_MOE),
    "smollm3": ("smollm3", {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 6}),
    "granite": ("granite", GRANITE | {"tie_word_embeddings": True}),
    "olmo2": ("olmo2", {}),
    "qwen3_moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "qwen3_moe_sparser": (
        "qwen3_moe",
        EXPERTS | {"num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]},
    ),
}
UNUSUAL = ["lfm2", "qwen3_5", "gemma2", "gemma4", "qwen3_moe"]
TEXT = torch.randint(3, 259, (1, 300), generator=torch.Generator().manual_seed(0))
# The lengths of the calls that read each text.
CHUNKS = ([13, 1, 2, 16, 1, 1, 7], [1, 1, 5, 3, 1])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def save(name):
        folder, (architecture, config) = tmp_path_factory.mktemp(name), MODELS[name]
        tiny_tokenizer(folder)
        return folder, tiny_checkpoint(folder, architecture, vocab_size=259, max_position_embeddings=512, **config)

    return save


@pytest.fixture
def make(saved, tmp_path):
    """Gives a folder that the test may change, and transformers' model."""
    return lambda name: (shutil.copytree(saved(name)[0], tmp_path / name), saved(name)[1])


def texts_in_turn(model, chunks=CHUNKS):
    """The calls, and the logits that each should give."""
    calls, logits = [], []
    for k, lengths in enumerate(chunks):
        text = TEXT.roll(-50 * k)[:, : sum(lengths)]
        whole = model(text, use_cache=False).logits
        for first, end in itertools.pairwise([0, *itertools.accumulate(lengths)]):
            calls.append([text[:, first:end], torch.tensor([first])])
            logits.append(whole[:, end - 1])
    return calls, logits


def check_logits(results, logits, floor_db=None):
    assert [mismatch(got, wanted, floor_db) for (got,), wanted in zip(results, logits, strict=True)] == [None] * len(
        logits
    )


def succeed(*args):
    done = ptec(*args)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


@pytest.mark.parametrize("name", MODELS)
def test_logits_are_those_of_transformers(make, name):
    folder, model = make(name)
    calls, logits = texts_in_turn(model)
    pte = compiled(folder, "--chunk", 16, "--verify")
    check_logits(run_on_stock_runtime(pte, calls), logits)
    check_logits(run_on_engine(folder, calls), logits)
    check_logits(run_on_engine(pte, calls), logits)


@pytest.mark.parametrize("name", MODELS)
def test_the_stock_runner_gives_transformers_tokens(make, name):
    folder, model = make(name)
    # The runner hands Python each token as text, so the bytes that are no characters get names.
    tokenizer = tiny_tokenizer(folder)
    settings = json.loads(tokenizer.to_str())
    settings["model"]["vocab"] = {
        (word if word.isascii() else f"[{k}]"): k for word, k in tokenizer.get_vocab().items()
    }
    (folder / "tokenizer.json").write_text(json.dumps(settings))
    words = {k: word for word, k in settings["model"]["vocab"].items()}
    runner = TextLLMRunner(str(compiled(folder, "--chunk", 8)), str(folder / "tokenizer.json"))
    for prompt in ("onceuponatimeinalandfaraway", "theend"):
        ids = tokenizer.encode(prompt, add_special_tokens=False).ids
        while len(ids) < len(prompt) + 8 and ids[-1] != 2:
            ids.append(int(model(torch.tensor([ids]), use_cache=False).logits[0, -1].argmax()))
        pieces = []
        runner.reset()
        runner.generate(prompt, GenerationConfig(echo=False, max_new_tokens=8, temperature=0.0), pieces.append)
        assert "".join(pieces) == "".join(words[k] for k in ids[len(prompt) :])


@pytest.mark.parametrize("name", UNUSUAL)
@pytest.mark.parametrize("length", [1, 6])
def test_calls_of_a_fixed_length(make, name, length):
    folder, model = make(name)
    calls, logits = texts_in_turn(model, [[length] * 3] * 2)
    check_logits(run_on_stock_runtime(compiled(folder, "--shape", f"tokens=1,{length}"), calls), logits)


@pytest.mark.parametrize("chunks", [([128, 1, 100], [65, 2]), ([290, 1, 3], [1, 128, 129])])
def test_the_delta_rule_on_long_calls(make, chunks):
    folder, model = make("qwen3_5")
    calls, logits = texts_in_turn(model, chunks)
    # Keys that are all alike are the hardest to solve for.
    same = torch.full((1, 128), 7)
    calls.append([same, torch.tensor([0])])
    logits.append(model(same, use_cache=False).logits[:, -1])
    pte = compiled(folder, "--chunk", chunks[0][0])
    check_logits(run_on_stock_runtime(pte, calls), logits)
    check_logits(run_on_engine(pte, calls), logits)


def test_position_0_clears_a_state_of_nans(make):
    folder, model = make("qwen3_5")
    edit_tensors(folder, lambda all: all["model.language_model.embed_tokens.weight"][0].fill_(torch.nan))
    calls, logits = texts_in_turn(model, CHUNKS[1:])
    spoiled, *results = run_on_stock_runtime(compiled(folder), [[torch.tensor([[5, 0]]), torch.tensor([0])], *calls])
    assert not spoiled[0].isfinite().any()
    check_logits(results, logits)


def test_experts_may_be_stored_apart_or_in_stacks(make):
    folder, model = make("qwen3_moe")
    calls, logits = texts_in_turn(model)
    for apart in (True, False):
        model.save_pretrained(folder, save_original_format=apart)
        assert (b"experts.gate_up_proj" in (folder / "model.safetensors").read_bytes()) != apart
        check_logits(run_on_stock_runtime(compiled(folder), calls), logits)


def test_experts_are_quantized_and_their_routers_are_not(tmp_path):
    folder, report = tmp_path / "moe", tmp_path / "report.json"
    tiny_checkpoint(folder, "qwen3_moe", **EXPERTS | {"hidden_size": 128, "moe_intermediate_size": 256})
    whole = compiled(folder, "--context", 16).stat().st_size
    assert compiled(folder, "--context", 16, "--quantize", "int8").stat().st_size < whole * 0.3
    assert compiled(folder, "--context", 16, "--quantize", "8da4w", "--report", report).stat().st_size < whole * 0.18
    assert report.read_text().count("it is a router") == 2


def test_each_expert_is_in_a_branch(make):
    folder, _ = make("qwen3_moe")
    # A shorter chunk would add the branch for the end of the context.
    graph = succeed("inspect", compiled(folder, "--context", 32), "--graph")
    assert graph.count(" if(") == 2 * EXPERTS["num_experts"]


def rounded_to_4_bits(model):
    """A copy whose weights lose nothing in groups of 32. A tiny random model would make much of any loss."""
    model = copy.deepcopy(model)
    for weight in model.parameters():
        if weight.dim() > 1 and weight.shape[-1] % 32 == 0:
            step = 2 ** (weight.std() / 3).log2().round()
            levels = (weight / step).round().clamp(-7, 7)
            levels[..., ::32] = -8
            weight.copy_(levels * step)
    return model


@pytest.mark.parametrize("name", UNUSUAL)
@pytest.mark.parametrize("scheme, floor_db", [("int8", 25), ("8da4w", 25), ("int8-static", 18)])
def test_calibrated_programs_stay_near_transformers(make, tmp_path, name, scheme, floor_db):
    folder, model = make(name)
    model = rounded_to_4_bits(model)
    model.save_pretrained(folder)
    np.save(text := tmp_path / "text.npy", TEXT.numpy())
    flags = ("--quantize", scheme, "--calibrate", text, "--chunk", 16)
    pte = compiled(folder, *flags)
    calls, logits = texts_in_turn(model)
    for results in (run_on_stock_runtime(pte, calls), run_on_engine(pte, calls)):
        assert mismatch(torch.cat([got for (got,) in results]), torch.cat(logits), floor_db) is None
    begun = torch.cat([torch.tensor([[model.config.get_text_config().bos_token_id]]), TEXT], 1)
    exact = float(model(begun, labels=begun).loss.exp())
    measured = json.loads(succeed("perplexity", folder, text, *flags, "--json"))
    assert measured["perplexity"] == pytest.approx(exact, rel=1e-4)
    assert measured["quantized_perplexity"] == pytest.approx(exact, rel=0.02)
    assert json.loads(succeed("perplexity", pte, text, "--json"))["perplexity"] == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("name", UNUSUAL)
def test_commands_on_the_folder_and_on_the_program(make, name):
    folder, model = make(name)
    prompt = TEXT[:, :20]
    expected = model.generate(prompt, max_new_tokens=6, do_sample=False)[0, 20:].tolist()
    for path in (folder, compiled(folder, "--chunk", 8)):
        tokens = ",".join(map(str, prompt[0].tolist()))
        assert (
            json.loads(succeed("generate", path, "--tokens", tokens, "--max-tokens", 6, "--json"))["tokens"] == expected
        )
        assert "decode" in succeed("bench", path, "--prompt", 8, "--generate", 2, "--depth", 4, "--seconds", 0.01)


@pytest.mark.parametrize(
    "name, without, hub",
    [
        (
            "lfm2",
            ("layer_types", "intermediate_size", "rope_parameters", "tie_word_embeddings"),
            {
                "full_attn_idxs": [1],
                "block_ff_dim": 128,
                "rope_theta": 1e6,
                "tie_embedding": True,
                "conv_dim": 64,
                "num_heads": 4,
            },
        ),
        (
            "qwen3_5_text",
            ("layer_types", "partial_rotary_factor"),
            {
                "full_attention_interval": 2,
                "attn_output_gate": True,
                "mtp_num_hidden_layers": 1,
                "mlp_only_layers": [],
                "rope_parameters": {
                    "mrope_interleaved": True,
                    "mrope_section": [2, 1, 1],
                    "partial_rotary_factor": 0.25,
                },
            },
        ),
        (
            "gemma2",
            ("layer_types", "rope_parameters"),
            {"hidden_act": "gelu_pytorch_tanh", "sliding_window_size": 5, "cache_implementation": "hybrid"},
        ),
        ("gemma4_moe", ("per_layer_config",), {"global_head_dim": 32, "num_global_key_value_heads": 1}),
        (
            "smollm3",
            ("layer_types", "no_rope_layers", "rope_parameters"),
            {"max_window_layers": 28, "pretraining_tp": 2},
        ),
        (
            "qwen3_moe",
            ("num_local_experts", "rope_parameters"),
            {"num_experts": 8, "max_window_layers": 2, "rope_scaling": None},
        ),
    ],
)
def test_the_hubs_spellings_give_the_same_program(make, name, without, hub):
    folder, _ = make(name)
    expected = compiled(folder).read_bytes()
    edit_json(folder / "config.json", without=without, **hub)
    assert compiled(folder).read_bytes() == expected


@pytest.mark.parametrize(
    "name, tensor",
    [
        ("qwen3_5", "mtp.fc.weight"),
        ("gemma4", "model.audio_tower.output_proj.weight"),
        ("gemma4", "model.language_model.layers.5.self_attn.k_proj.weight"),
    ],
)
def test_tensors_that_a_text_does_not_need(make, name, tensor):
    folder, _ = make(name)
    expected = compiled(folder).read_bytes()
    edit_tensors(folder, lambda all: all.update({tensor: torch.ones(2, 2)}))
    assert compiled(folder).read_bytes() == expected


@pytest.mark.parametrize(
    "name, setting, words",
    [
        ("lfm2", {"layer_types": ["conv"] * 3}, "number of attention layers is 0"),
        ("qwen3_5_text", {"linear_num_key_heads": 3}, "cannot share"),
        ("qwen3_moe", {"num_experts_per_tok": 9}, "cannot use 9 of 8 experts"),
        ("gemma4_moe", {"num_kv_shared_layers": 1}, "no KV cache of its kind"),
        ("gemma4_moe", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("smollm3", {"no_rope_layers": [1]}, "an entry for each layer"),
    ],
)
def test_impossible_settings(make, name, setting, words):
    folder, _ = make(name)
    edit_json(folder / "config.json", **setting)
    assert words in refusal(folder)


@pytest.mark.parametrize(
    "name, words",
    [
        ("lfm2", "keeps a state"),
        ("qwen3_5", "keeps a state"),
        ("gemma2", "softcaps"),
        ("qwen3_moe", "mixture of experts"),
        ("gemma4", "cache"),
    ],
)
def test_the_npu_refuses_plainly(make, name, words):
    assert words in refusal(make(name)[0], "--backend", "qnn", "--qnn-libs", QNN_LIBS)
