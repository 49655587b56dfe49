"""Reading a file that a user names."""

from pathlib import Path

from aegis.errors import BadInput, OverLimit


def read_limited(path: Path, limit: int, what: str, *, pipe_ok: bool = False) -> bytes:
    """`what` is the kind of file, as in "a source file". A pipe may never end, so it is refused unless `pipe_ok`."""
    try:
        if not pipe_ok and path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a regular file.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        size = f"{limit >> 20} MiB" if limit >= 2**20 else f"{limit >> 10} KiB"
        raise OverLimit(f"{path} is over {size}, the limit for {what}.")
    return data
