"""Large graphs and files. Nothing is timed: what grows too fast runs out of stack or memory."""

import resource
import sys

import numpy as np
import pytest
import torch

from harness import ROOT, mismatch, ptec, run_on_engine, run_on_stock_runtime

sys.path.append(str(ROOT / "bench"))
import exports

FAR = 5 << 30


def succeed_in_little_room(*args):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (256 << 10,) * 2)
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)

    done = ptec(*args, preexec_fn=limit)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("graph", ["deep", "alternating", "views", "moves", "pieces"])
def test_a_long_chain_needs_little_stack_and_memory(graph, tmp_path):
    pt2, inputs = tmp_path / "model.pt2", tmp_path / "inputs.npz"
    np.savez(inputs, *exports.write(graph, 6000, pt2))
    succeed_in_little_room("compile", pt2)
    succeed_in_little_room("verify", pt2, pt2.with_suffix(".pte"), inputs)


@pytest.mark.parametrize(("graph", "nodes", "calls"), [("ports", 2048, 1), ("ports", 2049, 2), ("wide", 16400, 6)])
def test_a_call_has_no_more_arguments_than_the_runtime_loads(graph, nodes, calls, tmp_path):
    pt2, pte = tmp_path / "model.pt2", tmp_path / "model.pte"
    inputs = [torch.from_numpy(sample) for sample in exports.write(graph, nodes, pt2)]
    done = ptec("compile", pt2)
    assert f" in {calls} call" in done.stdout, done.stdout + done.stderr
    actual, expected = run_on_stock_runtime(pte, [inputs])[0], run_on_engine(pt2, [inputs])[0]
    assert not mismatch(torch.cat(actual), torch.cat(expected))


def test_equal_weights_are_stored_once_without_checksums(tmp_path):
    e = exports.Export(tmp_path / "model.pt2")
    e.checksums = False
    x, weights = e.input(e.noise(1, 128)), [e.noise(128, 128) for _ in range(3)]
    expected = e.samples[0]
    for weight in weights * 2:
        x, expected = e.linear(x, e.weight(weight)), expected @ weight.T
    e.finish([x])
    assert ptec("compile", tmp_path / "model.pt2").returncode == 0
    assert (tmp_path / "model.pte").stat().st_size // weights[0].nbytes == 3
    actual = run_on_stock_runtime(tmp_path / "model.pte", [[torch.from_numpy(e.samples[0])]])[0][0]
    assert not mismatch(actual, torch.from_numpy(expected))


def test_the_weights_of_another_export_without_checksums_are_refused(tmp_path):
    for name, factor in (("a", 1), ("b", 2)):
        e = exports.Export(tmp_path / f"{name}.pt2")
        e.checksums = False
        e.finish([e.linear(e.input(e.noise(1, 128)), e.weight(e.noise(128, 128) * np.float32(factor)))])
        assert ptec("compile", f"{name}.pt2", "--weights", f"{name}.ptd", cwd=tmp_path).returncode == 0
    np.savez(tmp_path / "x.npz", *e.samples)
    statuses = [ptec("run", "a.pte", "x.npz", "--weights", ptd, cwd=tmp_path).returncode for ptd in ("a.ptd", "b.ptd")]
    assert statuses == [0, 1]


def test_a_weight_of_several_pieces_is_checked_compared_and_written_to_its_end(tmp_path):
    pt2, pte = tmp_path / "model.pt2", tmp_path / "model.pte"
    table = np.zeros((65 << 8, 1024), np.float32)
    table[-1] = np.arange(1024)
    e = exports.Export(pt2)
    index = e.input(np.array([len(table) - 1]))
    e.finish([e.lookup(e.weight(table), index) for _ in range(2)])
    assert ptec("compile", pt2).returncode == 0 and pte.stat().st_size // table.nbytes == 1
    for row in run_on_stock_runtime(pte, [[torch.from_numpy(e.samples[0])]])[0]:
        assert torch.equal(row, torch.from_numpy(table[-1:]))
    pt2.write_bytes(pt2.read_bytes().replace(table[-1].tobytes(), bytes(4096), 1))
    assert "does not match its checksum" in ptec("compile", pt2).stderr


def test_weights_are_read_from_past_four_gibibytes(tmp_path):
    pt2, pte = tmp_path / "model.pt2", tmp_path / "model.pte"
    e = exports.Export(pt2)
    e.archive.start_dir = FAR  # The file is sparse.
    x, weight = e.noise(1, 32), e.noise(32, 32)
    e.finish([e.linear(e.input(x), e.weight(weight))])
    assert pt2.stat().st_size > FAR and ptec("compile", pt2).returncode == 0
    assert not mismatch(run_on_stock_runtime(pte, [[torch.from_numpy(x)]])[0][0], torch.from_numpy(x @ weight.T))
