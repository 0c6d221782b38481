"""Prepares a release of the extension: fills in its descriptor, or moves it to another DuckDB release.

Usage: prepare.py descriptor OWNER/REPOSITORY MAINTAINER
       prepare.py move OLD NEW
"""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
# The files that name the one DuckDB release that the extension loads into. Measurements keep theirs.
PINS = [
    "requirements/cli.txt",
    "requirements/dev.txt",
    ".github/workflows/extension.yml",
    "docs/install.md",
    "docs/duckdb.md",
]


def descriptor(github: str, maintainer: str) -> None:
    if not re.fullmatch(r"[\w-]+/[\w.-]+", github) or not re.fullmatch(r"[\w-]+", maintainer):
        sys.exit("give the names on GitHub: make descriptor GITHUB=owner/name MAINTAINER=user")
    fields = {
        "VERSION": tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"],
        "MAINTAINER": maintainer,
        "GITHUB": github,
        "REF": subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip(),
    }
    template = Path(__file__).with_name("description.yml").read_text()
    print(re.sub(r"@(\w+)@", lambda field: f'"{fields[field[1]]}"', template), end="")


def bindings(release: str) -> str:
    """The version of libduckdb-sys for a DuckDB release: 1.20304.0 for 2.3.4."""
    if not re.fullmatch(r"\d+\.\d+\.\d+", release):
        sys.exit(f"{release!r} is not a DuckDB release. Give three numbers: make duckdb-release TO=2.1.0")
    return "1.{}{:02}{:02}.0".format(*map(int, release.split(".")))


def move(old: str, new: str) -> None:
    new = new.removeprefix("v")
    replace("Cargo.toml", "libduckdb-sys", bindings(old), bindings(new))
    for name in PINS:
        replace(name, "duckdb", old, new)


def replace(name: str, word: str, old: str, new: str) -> None:
    """Changes a version where `word` comes shortly before it."""
    path = ROOT / name
    pattern = rf"({word}[^\n\d]{{0,20}}){re.escape(old)}\b"
    path.write_text(re.sub(pattern, rf"\g<1>{new}", path.read_text(), flags=re.IGNORECASE))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["descriptor", github, maintainer]:
            descriptor(github, maintainer)
        case ["move", old, new]:
            move(old, new)
        case _:
            sys.exit(__doc__)
