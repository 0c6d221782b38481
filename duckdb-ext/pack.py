"""Turns the built library into a loadable extension by appending DuckDB's metadata footer.

Usage: pack.py LIBRARY EXTENSION

$DUCKDB_PLATFORM names the platform that the library was built for, if that is not this machine.
This also runs in the community pipeline's containers, whose Python can be too old for tomllib.
"""

import os
import platform
import sys
from pathlib import Path

# Version 2 of the C API is unstable, so an extension loads into exactly one release.
ABI = "C_STRUCT_UNSTABLE"
FOOTER_VERSION = "4"
FIELD_BYTES = 32
SIGNATURE_BYTES = 256


def duckdb_platform() -> str:
    """This machine, as `PRAGMA platform` names it."""
    system = {"darwin": "osx", "win32": "windows"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    return system + "_" + {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def version(file: str, label: str) -> str:
    """The version on the first line of `file` that starts with `label`."""
    lines = (Path(__file__).resolve().parents[1] / file).read_text().splitlines()
    return "v" + next(line[len(label) :] for line in lines if line.startswith(label)).strip('"')


def footer() -> bytes:
    ours, duckdb = version("Cargo.toml", "version = "), version("requirements/cli.txt", "duckdb-cli==")
    target = os.environ.get("DUCKDB_PLATFORM") or duckdb_platform()
    fields = ["", "", "", ABI, ours, duckdb, target, FOOTER_VERSION]
    padded = (field.encode().ljust(FIELD_BYTES, b"\0") for field in fields)
    return b"".join(padded) + bytes(SIGNATURE_BYTES)


def main() -> None:
    library, extension = map(Path, sys.argv[1:])
    extension.parent.mkdir(parents=True, exist_ok=True)
    # A running DuckDB may have the old file mapped, so it is replaced rather than overwritten.
    partial = extension.with_suffix(".partial")
    partial.write_bytes(library.read_bytes() + footer())
    partial.replace(extension)


if __name__ == "__main__":
    main()
