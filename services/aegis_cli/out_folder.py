"""The folder of `--out`. One that Aegis makes stays out of `git status`, and out of the project's own test runs."""

from pathlib import Path

_MARK = b"# Made by Aegis. Git ignores this folder, and pytest enters it only when it is named.\n*\n"


def make(out: Path) -> None:
    """A folder that already exists is the user's, and is left as it is."""
    try:
        out.mkdir(parents=True)
    except FileExistsError:
        if not out.is_dir():
            raise
    else:
        (out / ".gitignore").write_bytes(_MARK)


def is_ours(folder: Path) -> bool:
    mark = folder / ".gitignore"
    try:
        return mark.stat().st_size == len(_MARK) and mark.read_bytes() == _MARK
    except OSError:
        return False
