"""generate, chat, and bench and perplexity on a language model."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from harness import PTEC, TIMEOUT_S, export_to, ptec
from tiny_text import talking_checkpoint, tiny_tokenizer

PROMPT = [1, 40, 7, 99, 23, 200, 8, 61, 17, 150, 33]


@pytest.fixture(autouse=True)
def this_python(monkeypatch):
    monkeypatch.setenv("PTEC_PYTHON", sys.executable)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return (folder, *talking_checkpoint(folder))


def listing(tokens):
    return ",".join(map(str, tokens))


def result(*words, **options):
    done = ptec(*words, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def greedy(model, prompt, count):
    tokens = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=count, eos_token_id=None)
    return tokens[0, len(prompt) :].tolist()


def continued(path, prompt, count, *flags):
    return result("generate", path, "--tokens", listing(prompt), "--max-tokens", count, "--stop", "", *flags)["tokens"]


@pytest.mark.parametrize("flags", ["--chunk 1", "--chunk 4", "--chunk 5 --all-logits", "--chunk 11", "--shape 1,4"])
def test_greedy_tokens_are_transformers_across_chunk_borders(tiny, tmp_path, flags):
    folder, model, _ = tiny
    assert ptec("compile", folder, "-o", tmp_path / "m.pte", *flags.split()).returncode == 0
    expected = greedy(model, PROMPT, 20)
    assert continued(folder, PROMPT, 20, *flags.split()) == expected
    assert continued(tmp_path / "m.pte", PROMPT, 20) == expected


class Summing(nn.Module):
    """The least that is a decoder: each token's logits come from a weighted sum of the cache up to it."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(32, 8), nn.Linear(8, 32)
        self.register_buffer("cache", torch.zeros(16, 8))

    def forward(self, tokens, positions):
        self.cache.index_copy_(0, positions, self.embed(tokens[0]))
        slots = torch.arange(16)
        return self.head((((slots <= positions[:, None]) * (slots + 1.0)) @ self.cache).sin())[None]


@pytest.mark.parametrize(("size", "varies"), [(1, False), (4, False), (4, True)])
def test_an_export_is_fed_in_the_sizes_that_it_takes(tmp_path, size, varies):
    model, n = Summing().requires_grad_(False), Dim("n", max=4)
    inputs = torch.zeros(1, size, dtype=torch.long), torch.arange(size)
    pt2 = export_to(tmp_path / "m.pt2", model, *inputs, dynamic_shapes=({1: n}, {0: n}) if varies else None)
    assert ptec("compile", pt2).returncode == 0
    for prompt in ([3, 9], [5, 1, 30, 2, 7, 7]):
        text = list(prompt)
        while len(text) < 16:
            text.append(int(model(torch.tensor([text]), torch.arange(len(text)))[0, -1].argmax()))
        for path in (pt2, tmp_path / "m.pte"):
            assert prompt + continued(path, prompt, 99) == text


def test_each_way_to_end_is_named(tiny):
    folder, model, _ = tiny
    expected, start = greedy(model, PROMPT, 5), ("generate", folder, "--tokens", listing(PROMPT))
    for flags, end, count in [
        (("--max-tokens", 3), "max_tokens", 3),
        (("--max-tokens", 0), "max_tokens", 0),
        (("--stop", f"0,{expected[4]}"), "stop_token", expected.index(expected[4])),
        (("--context", 16), "context", 5),
    ]:
        found = result(*start, *flags)
        assert (found["end"], found["tokens"]) == (end, expected[:count])
    done = ptec(*start, "--context", 16)
    assert done.stdout == listing(expected) + "\n" and "the context of 16 is full" in done.stderr


def test_a_checkpoint_and_its_program_know_their_stop_tokens(tiny, tmp_path):
    expected = greedy(tiny[1], PROMPT, 5)
    folder = shutil.copytree(tiny[0], tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, expected[4]]}))
    assert ptec("compile", folder).returncode == 0
    for path in (folder, tmp_path / "model.pte"):
        found = result("generate", path, "--tokens", listing(PROMPT))
        assert (found["end"], found["tokens"]) == ("stop_token", expected[: expected.index(expected[4])])


def test_a_seed_settles_the_draws(tiny):
    drawn = lambda *flags: continued(tiny[0], PROMPT, 12, "--temperature", 1, *flags)
    assert drawn("--seed", 1) == drawn("--seed", 1, "--threads", 1) != drawn("--seed", 2)
    assert drawn() != drawn()
    assert drawn("--top-k", 1) == drawn("--top-p", 1e-6) == greedy(tiny[1], PROMPT, 12)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("generate --tokens 1,2,3,4 --context 4", 1, "4 tokens, which leaves no room in a context of 4"),
        ("generate --tokens 1,259", 1, "token 259 is outside the model's vocabulary, which is 0 to 258"),
        ("generate --tokens=-1", 1, "token -1 is outside"),
        ("generate --tokens 1 --stop 300", 1, "stop token 300 is outside"),
        ("generate --tokens 1,x", 2, "--tokens takes numbers"),
        ("generate", 2, "either a text or --tokens"),
        ("generate --tokens 1 --top-k 5", 2, "need a --temperature"),
        ("generate --tokens 1 --temperature 1 --top-p 2", 2, "up to 1"),
        ("bench --depth 100 --prompt 29", 1, "29 tokens after a depth of 100 would not fit its context of 128"),
        ("bench --prompt 0 --generate 0", 1, "nothing to time"),
        ("perplexity absent.txt", 1, "cannot open absent.txt"),
    ],
)
def test_refusals(tiny, words, status, message):
    command, *flags = words.split()
    done = ptec(command, tiny[0], *flags)
    assert done.returncode == status and message in done.stderr


def test_a_model_that_is_no_decoder_is_refused(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", nn.Linear(2, 2), torch.zeros(1, 2))
    assert "not a language model" in ptec("generate", pt2, "--tokens", 1).stderr
    assert "not a language model" in ptec("bench", pt2, "--prompt", 1).stderr
    assert "with --tokenizer" in ptec("generate", pt2, "Hello").stderr


def test_text_is_exact_in_json_and_harmless_on_a_terminal(tiny):
    folder, model, tokenizer = tiny
    words = ("generate", folder, "Grüße\n", "--max-tokens", 100, "--stop", "")
    found = result(*words)
    assert found["tokens"] == greedy(model, tokenizer.encode("Grüße\n").ids, 100)
    assert found["text"] == tokenizer.decode(found["tokens"])
    control = "[\0-\x08\x0b-\x1f\x7f-\x9f]"
    shown = subprocess.run([PTEC, *map(str, words)], capture_output=True, check=True).stdout.decode()
    assert re.search(control, found["text"]) and not re.search(control, shown)


def test_chat_remembers_and_then_forgets_the_earliest(tiny):
    folder, model, tokenizer = tiny
    done = ptec("chat", folder, "--system", "S", "--max-tokens", 4, "--context", 64, "--json", input="hi\n\nyo\n" * 3)
    first, second, *rest = map(json.loads, done.stdout.splitlines())
    text = "<s>\ns:S</s>\nu:hi</s>\na:"
    for turn in (first, second):
        assert turn["tokens"] == greedy(model, tokenizer.encode(text, add_special_tokens=False).ids, 4)
        text += turn["text"] + "</s>\nu:yo</s>\na:"
    assert second["reused_tokens"] >= first["prompt_tokens"]
    assert len(rest) == 4 and "the earliest exchange is forgotten" in done.stderr


def test_only_text_needs_python_and_what_is_missing_is_named(tiny, tmp_path, monkeypatch):
    (tmp_path / "tokenizers.py").write_text("raise ImportError('hidden')")
    assert ptec("generate", tiny[0], "Hi", "--max-tokens", 1, cwd=tmp_path).returncode == 0
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = ptec("chat", tiny[0], input="")
    assert done.returncode == 1 and "package tokenizers" in done.stderr and "ptec[llm]" in done.stderr
    monkeypatch.setenv("PTEC_PYTHON", str(tmp_path / "absent"))
    done = ptec("generate", tiny[0], "Hi")
    assert done.returncode == 1 and "need Python" in done.stderr
    assert len(continued(tiny[0], [1], 2)) == 2


def test_ctrl_c_ends_a_chat(tiny):
    command = [PTEC, "chat", tiny[0], "--max-tokens", "1", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as chat:
        os.write(chat.stdin.fileno(), b"hi\n")
        assert b"tokens" in chat.stdout.readline()
        chat.send_signal(signal.SIGINT)
        assert chat.wait(TIMEOUT_S) == -signal.SIGINT


def test_a_text_measures_and_calibrates_as_its_tokens_do(tiny, tmp_path, monkeypatch):
    folder, _, tokenizer = tiny
    text = "The quick brown fox, déjà vu.\r\n" * 3
    (tmp_path / "t.txt").write_bytes(text.encode())
    np.save(tmp_path / "t.npy", tokenizer.encode(text).ids)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    found = []
    for name in ("t.txt", "t.npy"):
        flags = ("--quantize", "8da4w", "--calibrate", name)
        assert ptec("compile", folder, "-o", "m.pte", *flags, cwd=tmp_path).returncode == 0
        quality = result("perplexity", folder, name, *flags, cwd=tmp_path)
        found.append((quality["quantized_perplexity"], (tmp_path / "m.pte").read_bytes()))
    assert found[0] == found[1] and not any((tmp_path / "scratch").iterdir())


def test_a_hub_name_and_a_tokenizer_apart(tiny, tmp_path, monkeypatch):
    cached, commit = tmp_path / "hub/models--owner--tiny-0.1B", "a" * 40
    shutil.copytree(tiny[0], cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.chdir(tmp_path)
    assert ptec("compile", "owner/tiny-0.1B").returncode == 0
    tiny_tokenizer(tmp_path)
    texts = [
        result("generate", *model, "Hi", "--max-tokens", 8)["text"]
        for model in ([tiny[0]], ["owner/tiny-0.1B"], ["tiny-0.1B.pte", "--tokenizer", "."])
    ]
    assert texts[0] == texts[1] == texts[2]
    assert "cannot be had from the Hugging Face hub" in ptec("generate", "owner/absent", "Hi").stderr


def test_bench_times_both_phases(tiny, tmp_path):
    flags = ("--seconds", 0, "--prompt", 10, "--generate", 3, "--depth", 5, "--chunk", 4, "--profile")
    found = result("bench", tiny[0], *flags)
    phases = found["prefill"], found["decode"]
    assert [(each["tokens"], each["depth"], each["runs"]) for each in phases] == [(10, 5, 3), (3, 5, 3)]
    assert found["calls"] == 9 and found["median_ms"] > 0 and found["profile"] == found["decode"]["profile"]
    work = [sum(step["operations"] for step in each["profile"] if "mlp" in step["module"]) for each in phases]
    assert work[1] > 0 and 5 * work[1] < work[0] <= 10 * work[1]
    assert re.search(r"tokens/s for 10 tokens after 5.*op, in decode", ptec("bench", tiny[0], *flags).stdout, re.DOTALL)
    assert result("bench", tiny[0], *flags, "--quantize", "8da4w")["weight_bytes"] < found["weight_bytes"]

    np.savez(tmp_path / "call.npz", np.array([[1, 2]]), np.array([0]))
    assert "decode" not in result("bench", tiny[0], tmp_path / "call.npz", "--seconds", 0)


def test_a_message_that_cannot_fit_does_not_end_a_quiet_chat(tiny):
    done = ptec("chat", tiny[0], "--max-tokens", 2, "--context", 64, "--stop", "", "-q", input="x" * 100 + "\nhi\n")
    assert (done.returncode, "left out" in done.stderr, len(done.stdout) > 1) == (0, True, True)


def test_a_scheme_that_the_engine_would_not_follow_is_refused(tiny):
    done = ptec("generate", tiny[0], "--tokens", "1,2", "--quantize", "8da4w", "--group-size", 16)
    assert (done.returncode, "a multiple of 32" in done.stderr) == (1, True)


def test_settings_for_other_tools_are_passed_over(tiny, tmp_path):
    folder = shutil.copytree(tiny[0], tmp_path / "copy")
    config = json.loads((folder / "config.json").read_text()) | {"max_length": 4096, "id2label": {"0": "a"}}
    (folder / "config.json").write_text(json.dumps(config))
    assert ptec("compile", folder, "--shape", "tokens=1,4", "-o", tmp_path / "m.pte").returncode == 0
    assert "get_eos_ids" in ptec("inspect", tmp_path / "m.pte").stdout


def test_an_answer_ends_at_the_tokenizers_end_token_too(tmp_path):
    _, tokenizer = talking_checkpoint(tmp_path)

    def answer():
        return json.loads(ptec("chat", tmp_path, "--max-tokens", 4, "--json", input="Hello\n").stdout)

    first = answer()["tokens"][0]
    settings = json.loads((tmp_path / "tokenizer_config.json").read_text())
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps(
            settings
            | {
                "eos_token": tokenizer.id_to_token(first),
                "chat_template": settings["chat_template"].replace("eos_token", "'</s>'"),
            }
        )
    )
    assert (answer()["tokens"], answer()["end"]) == ([], "stop_token")
