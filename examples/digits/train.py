"""Trains the demo's model, and writes it and its data beside this script. Needs PyTorch and scikit-learn."""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).resolve().parent
HELD_OUT = 360
EPOCHS = 30


def network() -> nn.Module:
    def block(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())

    return nn.Sequential(
        block(1, 16), nn.MaxPool2d(2), block(16, 32), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128, 10)
    )


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(64):
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            optimizer.zero_grad()
        schedule.step()
    model.eval()


def save(model: nn.Module, example: torch.Tensor) -> None:
    program = torch.export.export(model, (example,))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds the paths of this machine.
    torch.export.save(program, HERE / "model.pt2")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    order = torch.randperm(len(digits.images))
    images = torch.tensor(digits.images / 16, dtype=torch.float32)[order, None]
    labels = torch.tensor(digits.target)[order]
    held_out, training = images[:HELD_OUT].clone(), images[HELD_OUT:]

    train(model := network(), training, labels[HELD_OUT:])
    save(model, held_out)
    np.savez(HERE / "images.npz", held_out.numpy())
    np.savez(HERE / "calibration.npz", training[:HELD_OUT].numpy())
    (HERE / "labels.txt").write_text("".join(map(str, labels[:HELD_OUT].tolist())) + "\n")
    right = int((model(held_out).argmax(1) == labels[:HELD_OUT]).sum())
    print(f"PyTorch reads {right} of {HELD_OUT} held-out digits correctly")


if __name__ == "__main__":
    main()
