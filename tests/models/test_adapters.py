"""LoRA adapters, against transformers with peft."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from checkpoints import tiny_adapter, tiny_checkpoint
from harness import mismatch, ptec, run_on_engine, run_on_stock_runtime
from tiny_text import talking_checkpoint, tiny_tokenizer

TOKENS = (torch.arange(1, 25) * 37 % 96)[None]
CALLS = [[TOKENS, torch.tensor([0])]]
TIED, BIASED = {"tie_word_embeddings": True}, {"attention_bias": True}
ENDS = ["embed_tokens", "lm_head"]
Q = "base_model.model.model.layers.0.self_attn.q_proj"

# The base's model_type and settings, and the adapter's settings.
ADAPTERS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "plain": ("llama", {}, {}),
    "bf16_shards": ("llama", {"dtype": torch.bfloat16, "shard_size": "60KB"}, {"lora_dropout": 0.1}),
    "rslora": ("qwen3", {}, {"use_rslora": True, "fan_in_fan_out": True, "init_lora_weights": "gaussian"}),
    "patterns": (
        "llama",
        {},
        {
            "target_modules": r".*\.\d+\.(?:self_attn|mlp)\.(q|v|down)_proj",
            "rank_pattern": {"^model.layers.1.self_attn.q_proj": 2, "q_proj": 6, "proj": 1},
            "alpha_pattern": {r"layers\.0\..*": 3.5, "v_proj": 30},
        },
    ),
    "some_layers": (
        "mistral",
        {},
        {"target_modules": ["q_proj", "up_proj"], "layers_to_transform": 1, "exclude_modules": ["mlp.up_proj"]},
    ),
    "dora": ("qwen2", {}, {"use_dora": True}),
    "dora_ends": ("gemma3_text", {}, {"use_dora": True, "target_modules": ENDS}),
    "fused": ("phi3", {}, {"lora_bias": True}),
    "fused_dora": ("phi3", {}, {"use_dora": True}),
    "ends": ("llama", {}, {"target_modules": ENDS}),
    "tied_table": ("gemma3_text", {}, {"target_modules": ["embed_tokens"]}),
    "tied_head": ("llama", TIED, {"target_modules": ["lm_head"]}),
    "tie_kept": ("llama", TIED, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
    "saved": ("llama", {}, {"modules_to_save": ["lm_head", "input_layernorm"]}),
    "saved_tied_table": ("llama", TIED, {"modules_to_save": ["embed_tokens"]}),
    "saved_tied_head": ("llama", TIED, {"modules_to_save": ["lm_head"]}),
    "saved_tie_kept": ("llama", TIED, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "biases": ("llama", BIASED, {"bias": "all", "target_modules": ["q_proj"]}),
    "lora_bias": ("llama", BIASED, {"bias": "lora_only", "lora_bias": True}),
    "multimodal": ("gemma3", {}, {"target_modules": ["q_proj", "down_proj"], "rank_pattern": {"down_proj": 2}}),
    "pickled": ("llama", TIED, {"pickled": True, "target_modules": ["q_proj", *ENDS], "ensure_weight_tying": True}),
}


def adapt(model: Any, folder: Path, **settings: Any) -> torch.Tensor:
    """Saves folder/adapter, which names folder/base. Returns their logits."""
    model.name_or_path = str(folder / "base")
    return tiny_adapter(model, folder / "adapter", **settings)(input_ids=TOKENS).logits[:, -1]


def edit_settings(adapter: Path, **changes: Any) -> None:
    path = adapter / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def refusal(adapter: Path) -> str:
    done = ptec("compile", adapter)
    assert done.returncode == 1 and "help: " in done.stderr, done.stderr
    return done.stderr


def put_in_hub_cache(folder: Path, name: str, cache: Path, revision: str = "main") -> None:
    repository, commit = cache / f"models--{name.replace('/', '--')}", "a" * 40
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / revision).write_text(commit)


@pytest.fixture(scope="module")
def original(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("adapted")
    adapt(talking_checkpoint(folder / "base")[0], folder, target_modules=["q_proj", "v_proj"])
    return folder


@pytest.fixture
def adapter(original: Path, tmp_path: Path) -> Path:
    return shutil.copytree(original / "adapter", tmp_path / "adapter")


@pytest.mark.parametrize("name", ADAPTERS)
def test_logits_are_those_of_peft(tmp_path: Path, name: str) -> None:
    architecture, config, settings = ADAPTERS[name]
    logits = adapt(tiny_checkpoint(tmp_path / "base", architecture, **config), tmp_path, **settings)
    assert mismatch(run_on_engine(tmp_path / "adapter", CALLS)[0][0], logits) is None


@pytest.mark.parametrize("config", [{}, TIED])
@pytest.mark.parametrize("settings", [{}, {"modules_to_save": ENDS}, {"target_modules": ENDS}])
def test_a_resized_vocabulary(tmp_path: Path, config: dict[str, Any], settings: dict[str, Any]) -> None:
    model = tiny_checkpoint(tmp_path / "base", **config)
    model.resize_token_embeddings(104, mean_resizing=False)
    logits = adapt(model, tmp_path, **settings)
    assert mismatch(run_on_engine(tmp_path / "adapter", CALLS)[0][0], logits) is None


def test_a_tie_that_is_kept_is_stored_once(tmp_path: Path) -> None:
    adapt(tiny_checkpoint(tmp_path / "base", **TIED), tmp_path, **ADAPTERS["tie_kept"][2])
    for name in ("base", "adapter"):
        assert ptec("compile", tmp_path / name).returncode == 0
    assert (tmp_path / "adapter.pte").stat().st_size == (tmp_path / "base.pte").stat().st_size


def test_an_adapter_beside_its_base(original: Path, adapter: Path) -> None:
    shutil.copytree(original / "base", adapter, dirs_exist_ok=True)
    edit_settings(adapter, base_model_name_or_path="someone/absent")
    logits = transformers.AutoModelForCausalLM.from_pretrained(adapter)(TOKENS).logits[:, -1].detach()
    assert "merging the LoRA adapter" in ptec("compile", adapter).stderr
    program = adapter.with_suffix(".pte")
    assert mismatch(run_on_stock_runtime(program, CALLS)[0][0], logits) is None
    assert ptec("verify", adapter, program).returncode == 0
    assert ptec("verify", original / "base", program).returncode == 1


def test_names_on_the_hub(original: Path, adapter: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    edit_settings(adapter, base_model_name_or_path="owner/base", revision="v2")
    assert "base_model_name_or_path" in refusal(adapter)
    put_in_hub_cache(original / "base", "owner/base", tmp_path / "hub", "v2")
    put_in_hub_cache(adapter, "owner/tuned", tmp_path / "hub")

    def text(model: object) -> str:
        done = ptec("generate", model, "Hi", "--max-tokens", 12, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["text"]

    assert text("owner/tuned") == text(adapter) == text(original / "adapter") != text(original / "base")
    assert ptec("compile", "owner/tuned").returncode == 0
    for command in (["verify", "owner/tuned", "tuned.pte"], ["run", "owner/tuned"], ["inspect", "owner/tuned"]):
        assert ptec(*command).returncode == 0
    shutil.copytree(original / "base", adapter, dirs_exist_ok=True)
    put_in_hub_cache(adapter, "owner/both", tmp_path / "hub")
    assert "both an adapter and a whole model" in refusal(Path("owner/both"))


def test_the_tokenizer_is_the_adapters_if_it_has_one(adapter: Path, tmp_path: Path) -> None:
    (tmp_path / "text.txt").write_text("The quick brown fox")
    assert ptec("perplexity", adapter, tmp_path / "text.txt").returncode == 0
    assert ptec("chat", adapter, "--max-tokens", 2, input="Hi\n").returncode == 0
    tiny_tokenizer(adapter, template="{{ raise_exception('its own') }}")
    assert "its own" in ptec("chat", adapter, input="Hi\n").stderr
    (adapter / "tokenizer.json").unlink()
    assert "has no tokenizer.json" in ptec("generate", adapter, "Hi").stderr


def test_the_base_is_not_written_over(original: Path, adapter: Path) -> None:
    assert "is also an input" in ptec("compile", adapter, "-o", original / "base/model.safetensors").stderr


def test_statistics_of_the_base_are_refused(original: Path, adapter: Path, tmp_path: Path) -> None:
    np.save(tmp_path / "text.npy", TOKENS.numpy())
    flags = ("-o", tmp_path / "m.pte", "--quantize", "int8", "--calibrate", tmp_path / "text.npy")
    assert ptec("compile", original / "base", *flags, "--save-statistics", tmp_path / "stats").returncode == 0
    assert "another model" in ptec("compile", adapter, *flags, "--statistics", tmp_path / "stats").stderr
    assert ptec("compile", adapter, *flags, "--verify").returncode == 0


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"peft_type": "IA3"}, "peft_type is IA3"),
        ({"task_type": "SEQ_CLS"}, "task_type is SEQ_CLS"),
        ({"init_lora_weights": "pissa_niter_4"}, "init_lora_weights is pissa_niter_4"),
        ({"layer_replication": [[0, 2]]}, "layer_replication is [[0,2]]"),
        ({"alora_invocation_tokens": [3]}, "alora_invocation_tokens"),
        ({"trainable_token_indices": [3]}, "trainable_token_indices"),
        ({"use_what_comes_next": True}, "use_what_comes_next is true"),
        ({"r": 8}, "gives it a rank of 8"),
        ({"use_dora": True}, "no lora_magnitude_vector"),
        ({"target_modules": ["q_proj"]}, "does not target"),
        ({"target_modules": "(.*)*(.*)*(.*)*x"}, "does not target"),
        ({"layers_to_transform": [1]}, "does not target"),
        ({"alpha_pattern": {"(?<=attn.)q_proj": 1}}, "alpha_pattern has the pattern"),
        ({"alpha_pattern": {"((a?){99}){499}": 1}}, "alpha_pattern has the pattern"),
        ({"base_model_name_or_path": "/no/such/folder"}, "which is no folder"),
        ({"base_model_name_or_path": None}, "names no base"),
    ],
)
def test_refused_settings(adapter: Path, changes: dict[str, Any], message: str) -> None:
    edit_settings(adapter, **changes)
    assert message in refusal(adapter)


@pytest.mark.parametrize(
    "name, sizes, message",
    [
        (f"{Q}.lora_E", (4, 1), "q_proj.lora_E has no place"),
        (f"{Q}.base_layer.bias", (64,), "has no place"),
        (Q.replace(".0.", ".7.") + ".lora_A.weight", (4, 64), "has no place"),
        (f"{Q}.lora_magnitude_vector", (64,), "calls for none"),
        (f"{Q}.lora_B.weight", (32, 4), "lora_B is f32[32,4], but the base calls for [64,4]"),
        (f"{Q}.lora_B.weight", None, "no lora_B"),
        ("base_model.model.lm_head.weight", (300, 64), "259 tokens and the head with 300"),
    ],
)
def test_refused_tensors(adapter: Path, name: str, sizes: tuple[int, ...] | None, message: str) -> None:
    path = adapter / "adapter_model.safetensors"
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items() if key != name}
    save_file(tensors | ({name: torch.ones(sizes)} if sizes else {}), path)
    assert message in refusal(adapter)


@pytest.mark.parametrize("lost", ["adapter_config.json", "adapter_model.safetensors"])
def test_half_an_adapter_is_not_passed_over(original: Path, adapter: Path, lost: str) -> None:
    shutil.copytree(original / "base", adapter, dirs_exist_ok=True)
    (adapter / lost).unlink()
    assert lost in refusal(adapter)
