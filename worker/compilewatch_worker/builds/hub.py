"""Talks to the Hugging Face Hub. It runs as a program, so that a download that hangs can be killed.

`hub.py list NAME REVISION` prints a model's commit and files. `hub.py download NAME COMMIT FOLDER FILE...`
fetches them. No token is sent, since a stranger's bug could name a private model and print its weights.
"""

import json
import shutil
import sys
from pathlib import Path, PurePosixPath

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, model_info
from huggingface_hub.errors import LocalEntryNotFoundError

# Weights, configuration and vocabularies. None of these formats can hold code that loading would run.
_DATA = frozenset(".safetensors .json .txt .model .spm .tiktoken .codes .vocab .jinja".split())
_OTHER_RUNTIMES = frozenset(("onnx", "openvino", "coreml", "runs"))


def list_files(name: str, revision: str) -> dict[str, object]:
    """Return the commit that a revision names, and the size of each file that may be fetched."""
    info = model_info(name, revision=revision, files_metadata=True, token=False)
    sizes = {}
    for file in info.siblings or []:
        path = PurePosixPath(file.rfilename)
        if path.suffix in _DATA and path.parts[0] not in _OTHER_RUNTIMES:
            url = hf_hub_url(info.id, file.rfilename, revision=info.sha)
            sizes[file.rfilename] = file.size or get_hf_file_metadata(url, token=False).size or 0
    return {"commit": info.sha, "sizes": sizes}


def download(name: str, commit: str, folder: str, *files: str) -> None:
    Path(folder).mkdir(parents=True)
    for file in files:
        hf_hub_download(name, file, revision=commit, local_dir=folder, token=False)
    shutil.rmtree(Path(folder, ".cache"), ignore_errors=True)


if __name__ == "__main__":
    try:
        print(json.dumps((list_files if sys.argv[1] == "list" else download)(*sys.argv[2:])))
    except Exception as error:
        # This one says only that the file is not in the cache either.
        cause = (isinstance(error, LocalEntryNotFoundError) and error.__cause__) or error
        sys.exit(" ".join(f"{type(cause).__name__}: {cause}".split()))
