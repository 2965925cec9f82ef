import gc
import signal

import pytest
import torch

pytest.register_assert_rewrite("harness")

# A shell starts background jobs with Ctrl-C ignored, which ptec would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Thread pools do not survive the harness's forks, and tests run side by side anyway.
torch.set_num_threads(1)
# For the weights of modules that parameter lists create during collection.
torch.manual_seed(0)


def pytest_collection_finish():
    # PyTorch's imports leave a million objects that every full collection would walk again.
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # Or extension modules report leaks at exit.


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
