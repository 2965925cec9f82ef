"""Language models from Python."""

import fnmatch
import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import numpy as np
import pytest
import torch
from torch import nn

import ptec
from checkpoints import tiny_adapter
from ptec._text import TextStream
from tiny_text import talking_checkpoint, tiny_tokenizer

MESSAGES = [
    {"role": "system", "content": 'Be "brief" <é>'},
    {"role": "user", "content": ""},
    {"role": "user", "content": "Hi"},
]
TEXT = "The quick brown fox, déjà vu. " * 3


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return (folder, *talking_checkpoint(folder))


def greedy(model, prompt, count):
    tokens = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=count, eos_token_id=None)
    return tokens[0, len(prompt) :].tolist()


def test_the_cache_serves_what_a_prompt_has_in_common_with_the_last_text(tiny):
    folder, model, _ = tiny
    ours, first = ptec.LanguageModel(folder, chunk=4, context=32), list(range(10, 20))
    assert (ours.context, ours.vocabulary, ours.stop_tokens) == (32, 259, [2])
    longer = first + greedy(model, first, 6) + [5]
    for prompt, reused in [(first, 0), (longer, 15), (first, 9), (first[:3] + [7, 7], 3), ([9], 0)]:
        found = ours.generate(np.array(prompt), max_tokens=6, stop_tokens=[])
        assert (found.tokens, found.reused_tokens, found.text) == (greedy(model, prompt, 6), reused, None)


class Counting(nn.Module):
    """Its total cannot be taken back to an earlier position."""

    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(16))
        self.register_buffer("total", torch.zeros(1))

    def forward(self, tokens, positions):
        self.cache.index_copy_(0, positions, tokens[0].float())
        self.total += self.cache[positions]
        return -(torch.arange(8) - self.total % 8).abs()[None]


def test_state_that_cannot_go_back_starts_again():
    ours = ptec.LanguageModel(torch.export.export(Counting(), (torch.tensor([[0]]), torch.tensor([0]))))
    for prompt, reused in [([1, 2], 0), ([1, 2, 4], 2), ([1, 5], 0), ([1, 5], 0)]:
        found = ours.generate(prompt, max_tokens=1)
        assert (found.tokens, found.reused_tokens) == ([sum(prompt) % 8], reused)


def test_draws_follow_the_models_probabilities(tiny):
    folder, model, _ = tiny
    ours, count = ptec.LanguageModel(folder, threads=1), 1000
    top = (model(torch.tensor([[1, 9]])).logits[0, -1] / 0.5).topk(5)
    settings = {"max_tokens": 1, "temperature": 0.5, "top_k": 5, "stop_tokens": []}
    drawn = [ours.generate([1, 9], seed=seed, **settings).tokens[0] for seed in range(count)]
    assert set(drawn) == set(top.indices.tolist())
    for token, p in zip(top.indices.tolist(), top.values.softmax(0).tolist(), strict=True):
        assert abs(drawn.count(token) - count * p) < 4 * math.sqrt(count * p * (1 - p))


def test_a_stream_has_the_same_text_and_can_be_left(tiny):
    folder, model, tokenizer = tiny
    ours, settings = ptec.LanguageModel(folder), {"max_tokens": 60, "stop_tokens": []}
    expected = tokenizer.decode(greedy(model, tokenizer.encode("Hi").ids, 60))
    assert "".join(ours.stream("Hi", **settings)) == expected and ours.last.end == "max_tokens"
    for _ in ours.stream("Hi", **settings):
        break
    assert ours.last.end == "cancelled" and len(ours.last.tokens) < 60
    overtaken = ours.stream("Hi")
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda _: ours.generate("Hi", **settings).text, range(4))) == {expected}
    with pytest.raises(ptec.Error, match="another text was started"):
        next(overtaken)
    assert repr(ours.last).isprintable()


@pytest.mark.parametrize("style", ["bytes", "pieces"])
def test_pieces_are_whole_characters_and_keep_their_spaces(tmp_path, style):
    tiny_tokenizer(tmp_path, style)
    tokenizer = ptec.Tokenizer(tmp_path)
    before, rest = tokenizer.encode("Olé"), " 日本 😀é  x"
    stream = TextStream(tokenizer, before)
    pieces = [stream.add(token) for token in tokenizer.encode("Olé" + rest)[len(before) :]]
    assert list(filter(None, pieces)) == list(rest) and stream.finish() == ""
    assert stream.add(tokenizer.encode("日")[-3]) == "" and stream.finish() == "\ufffd"


@pytest.mark.parametrize("variables", [{}, {"quote": True}, {"add_generation_prompt": False}])
def test_the_chat_template_gives_what_transformers_does(tiny, tmp_path, variables):
    from transformers import PreTrainedTokenizerFast

    folder, model, _ = tiny
    theirs, given = PreTrainedTokenizerFast.from_pretrained(folder), {"add_generation_prompt": True, **variables}
    theirs.save_pretrained(tmp_path)  # With the template in a file of its own.
    for place in (folder, tmp_path):
        found = ptec.Tokenizer(place).chat_prompt(MESSAGES, **variables)
        assert found == theirs.apply_chat_template(MESSAGES, tokenize=False, **given)
    prompt = theirs.apply_chat_template(MESSAGES, return_dict=False, **given)
    found = ptec.LanguageModel(folder).chat(MESSAGES, max_tokens=5, stop_tokens=[], variables=variables)
    assert found.tokens == greedy(model, prompt, 5)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "has no chat template"),
        ("{% if %}", "failed"),
        ("{{ raise_exception('no') }}", "refuses these messages: no"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ ''.__class__.__name__ }}", "unsafe"),
    ],
)
def test_a_template_that_fails_or_leaves_the_sandbox_is_refused(tmp_path, template, message):
    tiny_tokenizer(tmp_path, template=template)
    with pytest.raises(ptec.Error, match=message):
        ptec.Tokenizer(tmp_path).chat_prompt(MESSAGES)


def test_refusals(tiny, tmp_path):
    ours = ptec.LanguageModel(ptec.compile(tiny[0], tmp_path / "m.pte", context=8).output)
    for prompt, message in [([], "is empty"), ([1] * 8, "no room"), ([999], "outside"), ("Hi", "no tokenizer.json")]:
        with pytest.raises(ptec.Error, match=message):
            ours.generate(prompt)
    with pytest.raises(TypeError, match="no option called max_new_tokens"):
        ours.generate([1], max_new_tokens=1)
    with pytest.raises(TypeError, match="group_size needs quantize"):
        ptec.LanguageModel(tiny[0], group_size=32)
    with pytest.raises(ptec.Error, match="cannot open my book.txt"):
        ptec.perplexity(tiny[0], "my book.txt")


def test_a_model_that_is_quantized_as_it_loads_writes_what_its_program_does(tiny, tmp_path):
    options = {"quantize": "8da4w", "calibrate": TEXT, "context": 64}
    ptec.compile(tiny[0], tmp_path / "m.pte", **options)
    models = ptec.LanguageModel(tiny[0], **options), ptec.LanguageModel(tmp_path / "m.pte", tokenizer=tiny[0])
    assert models[0].chat("Hi", max_tokens=8).tokens == models[1].chat("Hi", max_tokens=8).tokens


def test_perplexity_takes_a_text_in_any_form(tiny, tmp_path):
    folder, model, tokenizer = tiny
    tokens, file = torch.tensor([tokenizer.encode(TEXT).ids]), tmp_path / "text"
    file.write_text(TEXT)
    expected = model(tokens, labels=tokens).loss.exp().item()
    for text in (TEXT, file, str(file), tokens[0], tokens[0].tolist()):
        assert ptec.perplexity(folder, text).perplexity == pytest.approx(expected, 1e-4)
    costs = [
        ptec.perplexity(folder, TEXT, quantize="8da4w", calibrate=data).kl_divergence
        for data in (None, TEXT, [file], tokens, tokens[0].tolist())
    ]
    assert costs[0] > costs[1] == costs[2] == costs[3] == costs[4] > 0


def test_bench_has_phases(tiny):
    found = ptec.bench(tiny[0], seconds=0, prompt=0, generate=2, quantize="8da4w", context=16)
    assert found.prefill is None and found.decode.tokens == 2


@pytest.mark.parametrize("shard_size", ["1GB", "200KB"])
def test_only_the_files_that_are_read_are_downloaded(tmp_path, monkeypatch, shard_size):
    remote, cache = tmp_path / "remote", tmp_path / "cache"
    talking_checkpoint(remote, shard_size=shard_size)
    needed = {path.name for path in remote.iterdir()}
    for name in ("consolidated.safetensors", "pytorch_model.bin", "modeling.py", "results.json"):
        (remote / name).write_text(json.dumps({}))

    def download(name, allow_patterns, revision):
        assert name == "owner/tiny-0.1B" and revision in (None, "cache")
        cache.mkdir(exist_ok=True)
        for path in remote.iterdir():
            if any(fnmatch.fnmatch(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, cache)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    ptec.Tokenizer("owner/tiny-0.1B")
    assert not list(cache.glob("*.safetensors"))
    assert ptec.compile("owner/tiny-0.1B", chunk=4, all_logits=True).output == "tiny-0.1B.pte"
    assert {path.name for path in cache.iterdir()} == needed
    assert ptec.load("owner/tiny-0.1B", all_logits=True)(np.array([[1, 2]]), np.array([0])).shape == (1, 2, 259)
    assert ptec.compile(remote).output == f"{remote}.pte"
    with pytest.raises(ptec.Error, match="cannot open"):
        ptec.load("remote/absent")


def test_an_adapter_is_merged_and_has_the_tokenizer_of_its_base(tmp_path):
    model, tokenizer = talking_checkpoint(tmp_path / "base")
    model.name_or_path = str(tmp_path / "base")
    adapted = tiny_adapter(model, tmp_path / "adapter")
    found = ptec.LanguageModel(tmp_path / "adapter").generate("Hi", max_tokens=8, stop_tokens=[])
    assert found.tokens == greedy(adapted, tokenizer.encode("Hi").ids, 8)


def test_a_convolutions_state_starts_afresh_where_a_prompt_differs(tmp_path):
    model, _ = talking_checkpoint(tmp_path, architecture="lfm2", layer_types=["conv", "full_attention"], unheard_of=1)
    talker = ptec.LanguageModel(tmp_path, ignore_unknown_keys=True)
    for prompt in (list(range(3, 23)), list(range(3, 15)), list(range(3, 33))):
        expected = model.generate(torch.tensor([prompt]), max_new_tokens=5, do_sample=False)[0, len(prompt) :]
        assert list(talker.generate(prompt, max_tokens=5).tokens) == expected.tolist()
