"""Files from the Hugging Face hub."""

import os
from pathlib import Path

SECONDS_TO_ANSWER = 5

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # the client reads it when it is first imported


def hub_file(repository: str, name: str, revision: str | None = None, patient: bool = True) -> Path:
    """From the hub's cache if it is there, which asks no server. A failure is an OSError that names its kind.

    The hub's client tries a server that is out of reach for many seconds, unless we are not `patient`.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    if isinstance(known := try_to_load_from_cache(repository, name, revision=revision), str):
        return Path(known)
    try:
        if not patient:
            get_hf_file_metadata(hf_hub_url(repository, name, revision=revision), timeout=SECONDS_TO_ANSWER)
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise OSError(type(error).__name__) from error
