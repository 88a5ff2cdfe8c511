"""Files of the Hugging Face hub, through its own client and cache."""

from functools import lru_cache
from pathlib import Path

from evalkit.errors import InputError, import_extra


@lru_cache(maxsize=64)
def download(name: str, revision: str | None) -> tuple[Path, str]:
    """ORG/REPO/FILE at a branch, tag or commit: where it now is, and the commit."""
    client = import_extra("huggingface_hub", "onnx", "A model from the hub")
    organisation, repository, *parts = name.split("/")
    try:
        path = Path(client.hf_hub_download(f"{organisation}/{repository}", "/".join(parts), revision=revision))
    except (OSError, ValueError, client.errors.EntryNotFoundError) as error:
        raise InputError(f"hf:{name}: it cannot be downloaded. {' '.join(str(error).split())}") from None
    return path, path.parents[len(parts) - 1].name  # the client's cache is snapshots/COMMIT/FILE
