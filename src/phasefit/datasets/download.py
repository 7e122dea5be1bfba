"""Downloads a file and verifies its checksum, with retries, back-off and resumption."""

import hashlib
import re
import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.files import StrPath, replacing

_SCHEMES = ("http", "https")
_DIGITS = {"md5": 32, "sha1": 40, "sha256": 64, "sha512": 128}
_TIMEOUT_S = 60
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 900  # The wait doubles with each failure.
_TRANSIENT_STATUSES = (408, 425, 429, *range(500, 600))


def file_name(url: str) -> str:
    """Return the file name in a URL. A download keeps it, since its suffix tells the format."""
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    return "download" if name in ("", "..") else name


def fetch(url: str, checksum: str, path: StrPath, retries: int = 5) -> Path:
    """Download `url` to `path`, and return the path. A good copy that is there already is kept.

    The file appears complete and verified, or not at all. `checksum` is "sha256:HEX" (or md5, sha1,
    sha512), or a SHA-256 alone. "unverified" takes whatever the server sends, for a publisher that
    gives no checksum. `retries` limits the attempts in a row that make no progress.
    """
    if urlsplit(url).scheme not in _SCHEMES:
        raise InputError(f"cannot fetch {url!r}: a URL must start with http:// or https://")
    algorithm, expected = _parse(checksum)
    path = Path(path)
    if path.is_file() and _digest(path, algorithm) == expected:
        return path
    with replacing(path) as temporary:
        # A later run may resume this one's partial file, but only if a checksum can verify it.
        part = path.with_name(f".partial-{expected[:16]}") if expected else temporary
        transfer = _Transfer(url, part)
        transfer.complete(retries)
        if expected and transfer.had_partial_file and _digest(part, algorithm) != expected:
            part.unlink()
            transfer.complete(retries)
        part.replace(temporary)
        found = _digest(temporary, algorithm)
        # Servers say "gzip" both of a stored .gz file and of one that they compress on the way.
        if (
            transfer.gzipped
            and found != expected
            and (expected or _is_gzipped_by_server(url, temporary))
        ):
            with suppress(OSError, EOFError, zlib.error):
                _gunzip(temporary)
        if expected not in ("", found) and _digest(temporary, algorithm) != expected:
            raise InputError(
                f"{url} has the checksum {algorithm}:{found}, not {algorithm}:{expected}, so it "
                "was discarded. If you trust the new file, put its checksum in the config."
            )
    return path


class _Transfer:
    """Downloads one URL into the file `part`. A retry resumes it, if the server allows that."""

    def __init__(self, url: str, part: Path) -> None:
        self.url, self.part = url, part
        self.had_partial_file = self.resumable = self.size > 0
        self.gzipped = self._ranged = False
        self._version = ""  # The server's ETag or date, so that two versions are never joined.

    @property
    def size(self) -> int:
        return self.part.stat().st_size if self.part.exists() else 0

    def complete(self, retries: int) -> None:
        """Repeat the request until the file is complete, or raise InputError."""
        import requests
        import urllib3

        failures, furthest = 0, self.size
        while True:
            try:
                return self._request()
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                if self.resumable and self.size > furthest:
                    failures, furthest = 0, self.size
                response = getattr(error, "response", None)
                wait = max(_FIRST_WAIT_S * 2**failures, _retry_after_s(response))
                final = response is not None and response.status_code not in _TRANSIENT_STATUSES
                if final or failures == retries or wait > _LONGEST_WAIT_S:
                    if not (self.resumable and self.size):
                        self.part.unlink(missing_ok=True)
                    later = f" It asks for a wait of {wait:,.0f} s." * (wait > _LONGEST_WAIT_S)
                    raise InputError(
                        f"cannot fetch {self.url} ({error}).{later} Check the address and the "
                        "network, or download the file elsewhere and give its path instead."
                    ) from error
                time.sleep(wait)
                failures += 1

    def _request(self) -> None:
        import requests

        start = self.size * self.resumable
        headers = {"Accept-Encoding": "identity"}
        if start:
            headers["Range"], self._ranged = f"bytes={start}-", True
            headers |= {"If-Range": self._version} if self._version else {}
        with requests.get(self.url, headers=headers, stream=True, timeout=_TIMEOUT_S) as response:
            reply_headers = response.headers
            span = re.match(r"bytes (\d+)-\d+/(\d+)?", reply_headers.get("Content-Range", ""))
            resumed = response.status_code == 206
            if start and (response.status_code == 416 or (resumed and not span)):
                self.resumable = False
                return self._request()
            response.raise_for_status()
            encoding = reply_headers.get("Content-Encoding", "identity").lower()
            self.gzipped = encoding in ("gzip", "x-gzip")
            as_sent = self.gzipped or encoding == "identity"
            # A server that has ignored a range once will do so again.
            self.resumable = as_sent and (resumed or not self._ranged)
            tag = reply_headers.get("ETag", "W/")
            self._version = reply_headers.get("Last-Modified", "") if tag.startswith("W/") else tag
            with self.part.open("ab") as file:
                file.truncate(min(int(span[1]), start) if resumed and span else 0)
                # `read1` returns whatever has arrived, so a broken connection loses none of it.
                while chunk := response.raw.read1(1 << 20, decode_content=not as_sent):
                    file.write(chunk)
        expected_bytes = reply_headers.get("Content-Length") if as_sent else None
        if resumed and span:
            expected_bytes = span[2]
        if expected_bytes and expected_bytes.isdecimal() and self.size < int(expected_bytes):
            raise requests.ConnectionError(
                f"only {self.size:,} of {int(expected_bytes):,} bytes came"
            )
        return None


def _retry_after_s(response: Any) -> float:
    """Return the seconds that a response's Retry-After asks for, or 0."""
    import urllib3

    with suppress(AttributeError, KeyError, urllib3.exceptions.InvalidHeader):
        return urllib3.Retry().parse_retry_after(response.headers["Retry-After"])
    return 0


def _is_gzipped_by_server(url: str, path: Path) -> bool:
    """Whether the gzip around a file is the server's, and not the file's own."""
    return not file_name(url).lower().endswith("gz") or Source(path).head()[:2] == b"\x1f\x8b"


def _gunzip(path: Path) -> None:
    with replacing(path) as plain, Source(path).open() as stream, plain.open("wb") as file:
        shutil.copyfileobj(stream, file)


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
