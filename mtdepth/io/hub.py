"""Files of pretrained models on the Hugging Face hub."""

from __future__ import annotations

from pathlib import Path

from mtdepth.errors import UserError, naming_missing_packages


def fetch(repository: str, name: str, fix: str) -> Path:
    """The local copy of a hub file, downloaded on first use. `fix` says how to pass one's own."""
    with naming_missing_packages():
        import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repository, name)
    try:
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, name)
        )
    except Exception as error:  # the hub's, its HTTP client's and the system's share no base
        raise UserError(
            f"Cannot fetch {name} of {repository} from Hugging Face ({type(error).__name__}). "
            f"Connect and try again, or download https://huggingface.co/{repository}/resolve/"
            f"main/{name} elsewhere and {fix}."
        ) from error
