"""ExecuTorch's text runner, which phone apps use, on a program from a checkpoint."""

import json

from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

from checkpoints import edit_json
from harness import ptec
from text_runner import check_transformers_tokens, spelling_checkpoint


def test_it_gives_transformers_tokens_after_a_prompt_of_several_chunks(tmp_path):
    model, tokenizer = spelling_checkpoint(tmp_path)
    pte = tmp_path / "m.pte"
    assert ptec("compile", tmp_path, "--chunk", 8, "-o", pte).returncode == 0
    check_transformers_tokens(pte, tmp_path, model, tokenizer)


def test_a_chat_that_fills_the_context_stops_and_so_does_the_next_turn(tmp_path):
    spelling_checkpoint(tmp_path)
    pte = tmp_path / "m.pte"
    assert ptec("compile", tmp_path, "--chunk", 8, "--context", 48, "-o", pte).returncode == 0
    runner = TextLLMRunner(str(pte), str(tmp_path / "tokenizer.json"))

    def answer():
        pieces = []
        runner.generate("onceuponatime", GenerationConfig(echo=False, temperature=0.0), pieces.append)
        return "".join(pieces).replace("</s>", "")

    first = answer()
    assert len(first) == 48 - len("onceuponatime") + 1
    assert answer() == ""
    runner.reset()
    assert answer() == first


def test_the_summary_says_how_to_get_the_prompt_that_generate_sees(tmp_path):
    spelling_checkpoint(tmp_path)
    pte = tmp_path / "m.pte"
    done = ptec("compile", tmp_path, "-o", pte)
    assert "num_bos = 1" in done.stdout + done.stderr
    assert "the template in tokenizer_config.json" in done.stdout + done.stderr
    pieces, config = [], GenerationConfig(echo=False, max_new_tokens=20, temperature=0.0, num_bos=1)
    TextLLMRunner(str(pte), str(tmp_path / "tokenizer.json")).generate("once", config, pieces.append)
    assert (
        "".join(pieces) == json.loads(ptec("generate", tmp_path, "once", "--max-tokens", 20, "--json").stdout)["text"]
    )

    edit_json(tmp_path / "tokenizer.json", post_processor=None)
    done = ptec("compile", tmp_path, "-o", pte)
    assert "num_bos = 1" not in done.stdout + done.stderr
