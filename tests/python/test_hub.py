"""Checkpoints that ptec has PyTorch export, against transformers and timm."""

import json
import shutil
import signal
import subprocess
import time
import venv
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
from PIL import Image

import fake_hub
import ptec
from checkpoints import tiny_checkpoint
from fake_hub import files_in
from harness import PTEC, TIMEOUT_S, mismatch, run_on_stock_runtime
from harness import ptec as command
from hub_models import ENCODER, TEXT, edit_json, list_modules, tiny_embedder, tiny_model, tiny_timm
from ptec import _hub, _native, _recipes
from ptec._sentences import texts_in
from ptec._sizes import Sizes
from sample_files import IMAGENET, only_output, photos, refusal, snr
from tiny_speech import tiny_whisper
from tiny_text import talking_checkpoint, tiny_tokenizer
from tiny_vision import seeing_checkpoint

IDS = (torch.arange(3, 25) * 37 % 250 + 3).view(2, 11)
MASK = torch.tensor([[1] * 11, [1] * 7 + [0] * 4])
LINES = [f"Sample {'so ' * k}{k}" for k in range(8)]
RESNET = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4}
DETR = {"backbone_config": RESNET, "d_model": 16, "num_queries": 5, "encoder_layers": 1, "decoder_layers": 1}
DETR |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
SEGFORMER = {"num_encoder_blocks": 2, "depths": [1, 1], "hidden_sizes": [8, 16], "num_attention_heads": [1, 2]}
SEGFORMER |= {"sr_ratios": [2, 1], "patch_sizes": [7, 3], "strides": [4, 2], "mlp_ratios": [1, 1], "image_size": 32}
WAV2VEC = ENCODER | {"conv_dim": [8, 8], "conv_kernel": [10, 8], "conv_stride": [5, 8], "num_conv_pos_embeddings": 4}
GPT2 = {"vocab_size": 259, "n_positions": 48, "n_embd": 32, "n_layer": 2, "n_head": 2, "initializer_range": 0.3}
WORDS = {"input_ids": IDS[1:], "attention_mask": MASK[1:]}
PAIR = WORDS | {"token_type_ids": (torch.arange(11) > 3).long()[None]}


def exported(folder, **sizes):
    """In this process, which has imported the libraries already."""
    scratch = folder.with_name("scratch")
    scratch.mkdir(exist_ok=True)
    usual = {"shapes": [{}], "bounds": {}, "all_fixed": False, "context": 0, "chunk": 0, "all_logits": False}
    return _recipes.write_export(_hub.exportable(folder), scratch, Sizes(**usual | sizes))


def needs_export(folder):
    return _native.needs_export(str(folder), False, False)


def ports(program):
    return {port["name"]: port["sizes"] for port in json.loads(command("inspect", program, "--json").stdout)["ports"]}


def succeed(*words, **options):
    done = command(*words, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "tiny"


@pytest.fixture
def cache(folder, tmp_path, monkeypatch):
    """Where the files of `folder` go that this process downloads, under any hub name."""
    monkeypatch.setenv("FAKE_HUB", str(folder))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", fake_hub.snapshot_download)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


@pytest.mark.parametrize(
    ("architecture", "config", "inputs", "outputs"),
    [
        ("BertModel", TEXT, PAIR, ["last_hidden_state", "pooler_output"]),
        ("BertForSequenceClassification", TEXT | {"num_labels": 1}, PAIR, ["logits"]),
        ("BertForTokenClassification", TEXT, WORDS, ["logits"]),
        ("RobertaForQuestionAnswering", TEXT | {"type_vocab_size": 1}, WORDS, ["start_logits", "end_logits"]),
        ("LlamaForSequenceClassification", TEXT, WORDS, ["logits"]),
        ("ViTForImageClassification", ENCODER | {"image_size": 32}, {"pixel_values": (1, 3, 32, 32)}, ["logits"]),
        ("SegformerForSemanticSegmentation", SEGFORMER, {"pixel_values": (1, 3, 32, 32)}, ["logits"]),
        ("DetrForObjectDetection", DETR, {"pixel_values": (1, 3, 96, 130)}, ["logits", "pred_boxes"]),
        ("Wav2Vec2ForCTC", WAV2VEC, {"input_values": (1, 2345)}, ["logits"]),
    ],
)
def test_each_kind_equals_transformers(folder, architecture, config, inputs, outputs):
    model = tiny_model(folder, architecture, **config)
    if "Detr" in architecture:
        size = {"shortest_edge": 96, "longest_edge": 160}
        edit_json(folder / "preprocessor_config.json", image_processor_type="DetrImageProcessor", size=size, **IMAGENET)
    inputs = {name: torch.randn(x) if isinstance(x, tuple) else x for name, x in inputs.items()}
    assert needs_export(folder)
    program = folder / "model.pte"
    succeed("compile", exported(folder), "-o", program)
    assert list(ports(program)) == [*inputs, *outputs]
    [found], expected = run_on_stock_runtime(program, [list(inputs.values())]), model(**inputs)
    assert [mismatch(x, expected[name]) for x, name in zip(found, outputs, strict=True)] == [None] * len(outputs)


def test_an_embedder_goes_from_its_folder_to_a_program(folder, temporary):
    embed = tiny_embedder(folder)
    done = succeed("compile", folder, "--verify", "--bound", "input_ids:0=3")
    assert done.stderr == f"exporting {folder} with PyTorch\n" and not any(temporary.iterdir())
    program = folder.with_suffix(".pte")
    assert ports(program) == {"input_ids": [3, 24], "attention_mask": [3, 24], "embedding": [3, 16]}
    calls = [[IDS, MASK], [IDS[:1, :1], MASK[:1, :1]]]
    for [found], call in zip(run_on_stock_runtime(program, calls), calls, strict=True):
        assert mismatch(found, embed(*call)) is None

    (text := folder / "one.txt").write_text("\ufeffHi there\r\n")
    ids = torch.tensor([ptec.Tokenizer(folder).encode("Hi there")])
    assert snr(only_output(program, text, "--tokenizer", folder), embed(ids, torch.ones_like(ids))) > 80


def test_an_embedder_calibrates_on_text_at_a_fixed_size(folder):
    tiny_embedder(folder)
    (text := folder / "lines.txt").write_text("\n".join(LINES))
    done = succeed("compile", folder, "--shape", "1,16", "--quantize", "int8", "--calibrate", text, "--verify")
    assert "texts: 8 lines, 5 of them cut" in done.stderr and "calibrated on 8 samples" in done.stdout
    assert "cosine" in done.stdout and ports(folder.with_suffix(".pte"))["attention_mask"] == [1, 16]


def test_python_calibrates_and_evaluates_on_texts(folder):
    tiny_embedder(folder)
    (text := folder / "other.txt").write_text("One\nTwo\nThree\n")
    report = json.loads(ptec.compile(folder, quantize="int8", calibrate=LINES, evaluate=text).json())
    quantization = report["methods"][0]["quantization"]
    assert (quantization["calibration_samples"], quantization["measured_samples"]) == (8, 3)
    assert "cosine" in json.dumps(quantization)


def test_every_pooling_on_a_decoder_with_padding_at_either_end(folder):
    model = tiny_checkpoint(folder, "qwen3", vocab_size=259).model
    list_modules(folder, "Transformer", "Pooling")
    modes = ["lasttoken", "cls", "max", "mean_sqrt_len_tokens", "weightedmean"]
    edit_json(folder / "1_Pooling/config.json", pooling_mode=modes)
    assert needs_export(folder)
    ours = ptec.load(exported(folder))
    for mask in (MASK[1:], MASK[1:].flip(1)):
        x, places = model(IDS[:1], mask)[0][mask == 1], mask[0].nonzero() + 1
        expected = torch.cat([x[-1], x[0], x.amax(0), x.sum(0) / 7**0.5, (x * places).sum(0) / places.sum()])
        assert mismatch(ours(IDS[:1], mask)["embedding"][0], expected) is None


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("a\nb\n\nc\n", ["a", "b", "c"]),
        ("a\r\nb\r\n\r\nc\r\n \r\nd", ["a b", "c", "d"]),
        ("q\tp\n\nr\ts\n\nt\tu", ["q\tp", "r\ts", "t\tu"]),
    ],
)
def test_a_sample_is_a_line_or_a_paragraph(tmp_path, text, samples):
    (tmp_path / "t.txt").write_bytes(text.encode())
    assert list(texts_in(str(tmp_path / "t.txt")).values()) == samples


def test_timm_brings_its_preprocessing(folder, tmp_path):
    model, pictures = tiny_timm(folder), photos(tmp_path / "photos", 4)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(transform(Image.open(pictures / "0.jpg"))[None])
    assert snr(ptec.load(folder)(pictures / "0.jpg")["logits"], expected) > 50
    done = succeed("compile", folder, "--quantize", "int8", "--calibrate", pictures, "--io", "rgb", "--verify")
    assert "mean 0.4,0.5,0.6 and deviation 0.2,0.3,0.25, after tiny/config.json" in done.stderr
    assert snr(only_output(folder.with_suffix(".pte"), pictures / "0.jpg", "--preprocessor", folder), expected) > 20


def test_an_unknown_decoder_gets_a_cache_and_the_runners_constants(folder):
    model = tiny_model(folder, "GPT2LMHeadModel", **GPT2, bos_token_id=1, eos_token_id=2)
    report = succeed("compile", folder, "--context", 32, "--chunk", 8, "--verify", "--json").stdout
    assert json.loads(report)["text_runner"]["num_bos"] == 1
    program = folder.with_suffix(".pte")
    spans = [(row, *span) for row in (0, 1) for span in [(0, 8), (8, 9), (9, 11)]]
    calls = [[IDS[row : row + 1, first:end], torch.tensor([first])] for row, first, end in spans]
    for [found], (row, _, end) in zip(run_on_stock_runtime(program, calls), spans, strict=True):
        assert mismatch(found, model(IDS[row : row + 1, :end]).logits[:, -1]) is None
    past_the_end = [[IDS[:1, :4], torch.tensor([first])] for first in (30, 500)]
    assert [int(found.argmax()) for [found] in run_on_stock_runtime(program, past_the_end)] == [2, 2]
    ours = ptec.LanguageModel(program)
    assert (ours.context, ours.stop_tokens) == (32, [2])
    prompt = torch.tensor([tiny_tokenizer(folder.parent).encode("Hi").ids])
    found = json.loads(succeed("generate", folder, "Hi", "--max-tokens", 5, "--json").stdout)
    assert found["tokens"] == model.generate(prompt, max_new_tokens=5, do_sample=False)[0, 3:].tolist()


def test_a_decoder_that_counts_positions_by_its_mask(folder):
    model = tiny_model(folder, "OPTForCausalLM", **TEXT, ffn_dim=32)
    ours = ptec.load(exported(folder, all_logits=True))
    found = [ours(IDS[:1, first:end], torch.tensor([first]))["logits"] for first, end in [(0, 10), (10, 11)]]
    assert mismatch(torch.cat(found, 1), model(IDS[:1]).logits) is None


def test_sizes_follow_the_options(folder):
    tiny_model(folder, "RobertaForSequenceClassification", **TEXT)
    for sizes, expected in [({}, 39), ({"bounds": {"": 12}}, 12), ({"shapes": [{"": [1, 4]}, {"": [1, 9]}]}, 9)]:
        assert ports(exported(folder, **sizes))["input_ids"] == [1, expected]
    for all_fixed in (False, True):
        found = json.loads(succeed("inspect", exported(folder, all_fixed=all_fixed), "--json").stdout)
        assert found["ports"][0]["dynamic"] != all_fixed
    for sizes, words in [
        ({"bounds": {"": 40}}, "at most 39"),
        ({"shapes": [{"tokens": [1, 4]}]}, "no input called tokens"),
        ({"context": 8}, "for a language model"),
    ]:
        with pytest.raises(ptec.Error, match=words):
            exported(folder, **sizes)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"architectures": ["BertForMultipleChoice"]}, "neither builds nor exports a BertForMultipleChoice"),
        ({"architectures": ["BertForSequenceClassification"]}, "no tensor called classifier"),
        ({"quantization_config": {"bits": 4}}, "quantized already"),
        ({"model_type": "from_the_future"}, "--upgrade transformers"),
    ],
)
def test_refusals(folder, change, words):
    tiny_model(folder, "BertModel", **TEXT)
    edit_json(folder / "config.json", **change)
    with pytest.raises(ptec.Error, match=words):
        exported(folder)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_files_of_code_in_the_folder_are_never_run(folder, tmp_path):
    tiny_model(folder, "BertModel", **TEXT)
    for name in ("own", "torch", "transformers", "json", "importlib", "sitecustomize", "custom_generate/generate"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    edit_json(folder / "config.json", auto_map=own, attn_implementation="owner/kernel")
    edit_json(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Tokenizer", None]})
    succeed("inspect", ".", cwd=folder)
    edit_json(folder / "config.json", model_type="own", architectures=["OwnModel"])
    with pytest.raises(ptec.Error, match="own code, which ptec never runs"):
        exported(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("make", "inside"), [(tiny_embedder, ""), (tiny_embedder, "2_Dense"), (tiny_timm, "")])
def test_a_pickle_is_never_run(folder, tmp_path, make, inside):
    make(folder)
    (folder / inside / "model.safetensors").unlink()
    torch.save({"weight": Touches(tmp_path / "ran")}, folder / inside / "pytorch_model.bin")
    with pytest.raises(ptec.Error, match="ptec never runs"):
        exported(folder)
    assert not (tmp_path / "ran").exists()


def test_modules_are_only_names(folder):
    tiny_embedder(folder)
    edit_json(folder / "2_Dense/config.json", activation_function="own.Tanh")
    with pytest.raises(ptec.Error, match="calls own.Tanh"):
        exported(folder)
    (folder / "modules.json").write_text(json.dumps([{"type": "own.Transformer", "path": ""}]))
    assert "own code, which ptec never runs" in refusal("compile", folder)


def test_without_pytorch_only_the_native_families_compile(folder, tmp_path, monkeypatch):
    venv.create(tmp_path / "bare")
    monkeypatch.setenv("PTEC_PYTHON", str(tmp_path / "bare/bin/python"))
    tiny_embedder(folder)
    message = refusal("compile", folder)
    assert "needs torch and transformers" in message and "pip install 'ptec[hub]'" in message
    tiny_checkpoint(tmp_path / "llama")
    succeed("compile", tmp_path / "llama")


@pytest.mark.parametrize("name", ["model.safetensors", "2_Dense/model.safetensors", "modules.json"])
def test_the_checkpoint_is_not_written_over(folder, name):
    tiny_embedder(folder)
    assert f"{name} is also an input" in refusal("compile", folder, "-o", folder / name)
    with pytest.raises(ptec.Error, match=f"{name} is also an input"):
        ptec.compile(folder, folder / name)


def test_ctrl_c_ends_an_export_and_leaves_nothing(folder, temporary):
    tiny_embedder(folder)
    with subprocess.Popen([PTEC, "compile", folder], stderr=subprocess.PIPE) as process:
        assert b"exporting" in process.stderr.readline() and any(temporary.iterdir())
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_S) == -signal.SIGINT
    deadline = time.monotonic() + TIMEOUT_S
    while any(temporary.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(temporary.iterdir()) and not folder.with_suffix(".pte").exists()


def test_only_the_files_that_are_read_are_downloaded(folder, cache):
    tiny_embedder(folder)
    needed = files_in(folder)
    for name in ("pytorch_model.bin", "2_Dense/pytorch_model.bin", "onnx/config.json", "train.py", "vocab.txt"):
        edit_json(folder / name)
    assert ptec.compile("owner/embedder").output == "embedder.pte"
    assert files_in(cache) == needed


def test_a_name_brings_the_settings_for_pictures(folder, cache, tmp_path):
    seeing_checkpoint(folder)
    picture = photos(tmp_path / "photos", 1) / "0.jpg"
    answer = lambda model: model.chat("What?", image=picture, max_tokens=4).text
    expected = answer(ptec.LanguageModel(folder))
    ptec.compile(folder, "vlm.pte")
    assert answer(ptec.LanguageModel("vlm.pte", tokenizer="owner/vlm")) == expected
    shutil.rmtree(cache)
    assert answer(ptec.LanguageModel("owner/vlm")) == expected


def test_a_name_brings_whispers_vocabulary(folder, cache):
    tiny_whisper(folder)
    (folder / "vocab.json").write_text(
        json.dumps(json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"])
    )
    (folder / "tokenizer.json").unlink()
    ptec.compile("owner/whisper")
    assert "vocab.json" in files_in(cache)


def test_a_slow_tokenizer_outlasts_the_export(folder, tmp_path):
    model = tiny_model(folder, "GPT2LMHeadModel", **GPT2, bos_token_id=1, eos_token_id=2)
    words = tiny_tokenizer(folder, template="{{ messages[0].content }}!")
    words.model.save(str(folder))
    (folder / "tokenizer.json").unlink()
    edit_json(folder / "tokenizer_config.json", tokenizer_class="GPT2Tokenizer", unk_token="<pad>")
    ours, prompt = ptec.LanguageModel(folder), words.encode("Hi!", add_special_tokens=False).ids
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=4, do_sample=False)[0, len(prompt) :].tolist()
    assert ours.generate("Hi!", max_tokens=4).tokens == ours.chat("Hi", max_tokens=4).tokens == expected
    assert "perplexity" in str(ptec.perplexity(folder, "The quick brown fox"))


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"hidden_act": "relu"}, "relu"), ({"novelty": 1}, "novelty"), ({"quantization_config": {"bits": 4}}, "quantiz")],
)
@pytest.mark.parametrize("model", ["owner/llama", "adapter"])
def test_a_config_is_refused_before_the_weights_come(folder, cache, tmp_path, monkeypatch, setting, words, model):
    tiny_checkpoint(folder)
    edit_json(folder / "config.json", **setting)
    adapter = {"peft_type": "LORA", "r": 2, "target_modules": ["q_proj"], "base_model_name_or_path": "owner/llama"}
    edit_json(tmp_path / "adapter/adapter_config.json", **adapter)
    with pytest.raises(ptec.Error, match=words):
        ptec.compile(model)
    shutil.copy(fake_hub.__file__, tmp_path / "huggingface_hub.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert words in refusal("compile", model) and "model.safetensors" not in files_in(cache)
    if (model, words) == ("owner/llama", "novelty"):
        succeed("compile", model, "--ignore-unknown-keys")
        ptec.compile(model, ignore_unknown_keys=True)


def test_a_familys_decoder_in_a_pickle_is_exported(folder, cache):
    model = tiny_checkpoint(folder, vocab_size=259)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    assert not needs_export(folder)
    (folder / "model.safetensors").unlink()
    found = ptec.load("owner/llama", context=16)(IDS[:1], torch.tensor([0]))["logits"]
    assert mismatch(found, model(IDS[:1]).logits[:, -1]) is None
    for setting in ({"novelty": 1}, {"quantization_config": {"bits": 4}}):
        shutil.copy(cache / "config.json", folder)
        edit_json(folder / "config.json", **setting)
        assert not needs_export(folder)


def test_a_familys_decoder_with_modules_is_still_a_language_model(folder, tmp_path):
    talking_checkpoint(folder)
    (text := tmp_path / "text.txt").write_text("The quick brown fox")
    uses = [("generate", folder, "Hi", "--max-tokens", 3), ("perplexity", folder, text)]
    expected = [succeed(*words).stdout.splitlines()[0] for words in uses]
    list_modules(folder, "Transformer", "Pooling")
    assert [succeed(*words).stdout.splitlines()[0] for words in uses] == expected
    succeed("chat", folder, "--max-tokens", 2, input="Hi\n")
    for flags in (("--context", 16), ("--chunk", 4), ("--shape", "tokens=1,4")):
        succeed("compile", folder, *flags)
        assert "input_pos" in ports(folder.with_suffix(".pte"))
    assert ptec.LanguageModel(folder).context == 128 and "perplexity" in str(ptec.perplexity(folder, text))
    assert "input_pos" in str(ptec.inspect(folder, context=16))


def test_each_of_several_models_takes_its_own_sizes(folder, tmp_path):
    tiny_model(folder, "BertModel", **TEXT)
    tiny_checkpoint(tmp_path / "llama")
    tiny_timm(tmp_path / "timm")
    sizes = {"bounds": {"input_ids:1": 9}, "shapes": [{"pixel_values": [2, 3, 32, 32]}], "context": 16}
    text = exported(folder, **sizes, among_several=True)
    assert ports(text)["input_ids"] == [1, 9]
    models = {"lm": tmp_path / "llama", "text": text, "image": tmp_path / "timm"}
    flags = ("--bound", "input_ids:1=8", "--context", 16, "-o", tmp_path / "a.pte")
    succeed("compile", *(f"{method}={path}" for method, path in models.items()), *flags)
    ptec.compile(models, tmp_path / "b.pte", bounds={"input_ids:1": 8}, context=16)
    assert (tmp_path / "a.pte").read_bytes() == (tmp_path / "b.pte").read_bytes()


def test_python_calibrates_one_method_of_a_checkpoint(folder, tmp_path):
    seeing_checkpoint(folder)
    pictures = photos(tmp_path / "photos", 3)
    for samples in (pictures, pictures.glob("*.jpg"), torch.randn(3, 3, 48, 48)):
        report = json.loads(ptec.compile(folder, quantize="int8", calibrate={"vision_encoder": samples}).json())
        [tower] = [method for method in report["methods"] if method["name"] == "vision_encoder"]
        assert tower["quantization"]["calibration_samples"] == 3
    model = ptec.LanguageModel(folder, quantize="int8", calibrate={"vision_encoder": pictures / "0.jpg"})
    assert len(model.chat("What?", image=pictures / "1.jpg", max_tokens=2).tokens) == 2
    with pytest.raises(ptec.Error, match="vision_encoder="):
        ptec.compile(folder, quantize="int8", calibrate=pictures / "0.jpg")
