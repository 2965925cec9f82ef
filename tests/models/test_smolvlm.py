"""SmolVLM against transformers: on the stock runtime, in its multimodal runner, and in a chat."""

import numpy as np
import pytest
import torch
from executorch.extension.llm import runner as llm
from PIL import Image

import ptec as package
from harness import mismatch, ptec, run_on_stock_runtime
from tiny_vision import seeing_checkpoint

BEFORE, AFTER = "u:<fake_token_around_image><global-img>", "<fake_token_around_image>what;a:"
PICTURE_ROWS = 16


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smolvlm")
    model, tokenizer = seeing_checkpoint(folder / "model")
    done = ptec("compile", folder / "model", "--verify")
    assert done.returncode == 0, done.stderr
    pixels = np.random.default_rng(0).integers(256, size=(48, 48, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(folder / "picture.png")
    return folder, model, tokenizer, (torch.tensor(pixels).permute(2, 0, 1)[None] / 127.5 - 1).contiguous()


def answer(subject, prompt=BEFORE + "<image>" * PICTURE_ROWS + AFTER):
    _, model, tokenizer, pixels = subject
    ids = torch.tensor([tokenizer.encode(prompt, add_special_tokens=False).ids])
    tokens = model.generate(input_ids=ids, pixel_values=pixels[None], max_new_tokens=12, do_sample=False)
    return tokenizer.decode(tokens[0, ids.shape[1] :].tolist())


@pytest.mark.parametrize(("model_type", "image_size"), [("idefics3", 48), ("smolvlm", 110)])
def test_each_method_gives_what_transformers_does(tmp_path, model_type, image_size):
    model, _ = seeing_checkpoint(tmp_path / "model", model_type, image_size)
    assert ptec("compile", tmp_path / "model").returncode == 0
    pte, pixels = tmp_path / "model.pte", torch.randn(1, 3, image_size, image_size)
    ((rows,),) = run_on_stock_runtime(pte, [[pixels]], "vision_encoder")
    assert not mismatch(rows, model.model.connector(model.model.vision_model(pixels).last_hidden_state))
    tokens = torch.randint(259, (1, 5))
    ((words,),) = run_on_stock_runtime(pte, [[tokens]], "token_embedding")
    assert not mismatch(words, model.get_input_embeddings()(tokens))

    calls, expected = [], []
    for pieces in ([words, rows, words[:, :1]], [rows[:, :3], words]):
        for k, piece in enumerate(pieces):
            so_far = torch.cat(pieces[: k + 1], 1)
            calls.append([piece.contiguous(), torch.tensor([so_far.shape[1] - piece.shape[1]])])
            expected.append(model(inputs_embeds=so_far).logits[:, -1])
    for (logits,), wanted in zip(run_on_stock_runtime(pte, calls, "text_decoder"), expected, strict=True):
        assert not mismatch(logits, wanted)


def test_the_stock_runner_gives_transformers_tokens(subject):
    folder, _, tokenizer, pixels = subject
    before, after = (
        llm.make_token_input(tokenizer.encode(text, add_special_tokens=False).ids) for text in (BEFORE, AFTER)
    )
    runner, pieces = llm.MultimodalRunner(str(folder / "model.pte"), str(folder / "model/tokenizer.json")), []
    config = llm.GenerationConfig(echo=False, max_new_tokens=12, temperature=0.0)
    runner.generate([before, llm.make_image_input(pixels), after], config, pieces.append)
    assert "".join(pieces) == answer(subject)


@pytest.mark.parametrize("model", ["model", "model.pte"])
def test_a_chat_about_a_picture(subject, model):
    folder = subject[0]
    chat = "chat", folder / model, "--tokenizer", folder / "model", "--max-tokens", 12
    first = answer(subject)
    second = answer(subject, f"{BEFORE}{'<image>' * PICTURE_ROWS}{AFTER}{first};u:why;a:")
    done = ptec(*chat, "--image", folder / "picture.png", input="what\nwhy\n")
    assert done.stdout.split() == [first, second], done.stderr
    assert ptec(*chat, input=f"/image {folder / 'picture.png'}\nwhat\n").stdout.split() == [first]
    scaled = "--preprocessor", "none", "--mean", "0.5", "--std", "0.5"
    assert ptec(*chat, *scaled, "--image", folder / "picture.png", input="what\n").stdout.split() == [first]
    assert ptec(*chat, input="what\n").stdout.split() != [first]


def test_a_picture_in_python(subject):
    model, picture = package.LanguageModel(subject[0] / "model"), subject[0] / "picture.png"
    assert model.chat("what", image=picture, max_tokens=12).text == answer(subject)
    again = model.chat("what", image=Image.open(picture), max_tokens=12)
    assert again.text == answer(subject) and again.reused_tokens > PICTURE_ROWS


def test_refusals(subject):
    folder = subject[0]
    assert "the 16 tokens of a picture at once" in ptec("compile", folder / "model", "--chunk", 8).stderr
    assert "missing.jpg" in ptec("chat", folder / "model", "--image", "missing.jpg", input="").stderr
    assert "1 places for one" in ptec("chat", folder / "model", input="<image>\n").stderr
