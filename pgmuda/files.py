"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write a draft, which takes the place of `path` if the block ends well."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        # A killed process leaves its draft, and in someone else's folder it may be a link.
        draft.unlink(missing_ok=True)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        # A private file stays private, on the file systems that have permissions.
        with suppress(OSError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
