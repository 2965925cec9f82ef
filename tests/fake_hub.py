"""Stands in for huggingface_hub, with one repository: the folder FAKE_HUB. Its snapshot is `cache`, beside that."""

import fnmatch
import os
import shutil
from pathlib import Path


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def snapshot_download(name, allow_patterns, revision):
    remote = Path(os.environ["FAKE_HUB"])
    cache = remote.with_name("cache")
    for file in files_in(remote):
        if any(fnmatch.fnmatch(file, pattern) for pattern in allow_patterns):
            (cache / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(remote / file, cache / file)
    return str(cache)
