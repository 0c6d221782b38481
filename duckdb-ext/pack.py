"""Turns the built library into a loadable extension by appending DuckDB's metadata footer.

Usage: pack.py LIBRARY EXTENSION
"""

import platform
import sys
import tomllib
from pathlib import Path

# Version 2 of the C API is unstable, so an extension loads into exactly one release.
DUCKDB_VERSION = "v2.0.1"
ABI = "C_STRUCT_UNSTABLE"
FOOTER_VERSION = "4"
FIELD_BYTES = 32
SIGNATURE_BYTES = 256


def duckdb_platform() -> str:
    """This machine, as `PRAGMA platform` names it."""
    system = {"darwin": "osx"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    return f"{system}_{ {'x86_64': 'amd64', 'aarch64': 'arm64'}.get(machine, machine) }"


def footer() -> bytes:
    workspace = tomllib.loads((Path(__file__).parents[1] / "Cargo.toml").read_text())["workspace"]
    version = "v" + workspace["package"]["version"]
    fields = ["", "", "", ABI, version, DUCKDB_VERSION, duckdb_platform(), FOOTER_VERSION]
    padded = (field.encode().ljust(FIELD_BYTES, b"\0") for field in fields)
    return b"".join(padded) + bytes(SIGNATURE_BYTES)


def main() -> None:
    library, extension = map(Path, sys.argv[1:])
    # A running DuckDB may have the old file mapped, so it is replaced rather than overwritten.
    partial = extension.with_suffix(".partial")
    partial.write_bytes(library.read_bytes() + footer())
    partial.replace(extension)


if __name__ == "__main__":
    main()
