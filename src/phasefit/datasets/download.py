"""Fetching a file by its URL and checksum."""

import hashlib
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from phasefit.errors import InputError
from phasefit.files import StrPath, replacing

_SCHEMES = ("http", "https")
_DIGITS = {"md5": 32, "sha1": 40, "sha256": 64, "sha512": 128}
_TIMEOUT_S = 60


def file_name(url: str) -> str:
    """The name that a URL gives its file. Keep it: its suffix tells the format."""
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    return "download" if name in ("", "..") else name


def fetch(url: str, checksum: str, path: StrPath, retries: int = 2) -> Path:
    """Put the file at `path`, whole and verified or not at all. A good copy there is kept.

    `checksum` is "sha256:HEX" (or md5, sha1, sha512), or a SHA-256 alone. "unverified" takes
    whatever the server sends, for a publisher that gives no checksum.
    """
    import pooch
    import requests

    if urlsplit(url).scheme not in _SCHEMES:
        raise InputError(f"cannot fetch {url!r}: a URL must start with http:// or https://")
    algorithm, expected = _parse(checksum)
    path = Path(path)
    if path.is_file() and _digest(path, algorithm) == expected:
        return path
    # The checksum is of the stored bytes, so the server must not compress them on the way.
    download = pooch.HTTPDownloader(
        timeout=_TIMEOUT_S, chunk_size=1 << 20, headers={"Accept-Encoding": "identity"}
    )
    with replacing(path) as temporary:
        for remaining in reversed(range(retries + 1)):
            try:
                download(url, temporary, None)
                break
            except requests.RequestException as error:
                refused = error.response is not None and error.response.status_code < 500
                if refused or not remaining:
                    raise InputError(
                        f"cannot fetch {url} ({error}). Check the address and the network, or "
                        "download the file elsewhere and give its path instead."
                    ) from error
        if expected and (found := _digest(temporary, algorithm)) != expected:
            raise InputError(
                f"{url} has the checksum {algorithm}:{found}, not {algorithm}:{expected}, so it "
                "was discarded. If you trust the new file, put its checksum in the config."
            )
    return path


def _parse(checksum: str) -> tuple[str, str]:
    if checksum == "unverified":
        return "sha256", ""
    prefix, _, digits = checksum.strip().lower().rpartition(":")
    algorithm = prefix or "sha256"
    if algorithm not in _DIGITS or not re.fullmatch(f"[0-9a-f]{{{_DIGITS[algorithm]}}}", digits):
        raise InputError(
            f"{checksum!r} is not a checksum. Write 'sha256:' and the 64 digits that sha256sum "
            "prints; md5, sha1 and sha512 work likewise. Where the publisher gives none, write "
            "'unverified'."
        )
    return algorithm, digits


def _digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
