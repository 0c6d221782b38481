"""Installs Transom as its users do, in temporary folders. `make test-install` runs this."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).parents[2]
CRATES = ["transom", "transom-datafusion", "transom-shell"]
OTHER_DUCKDB = "1.5.6"
QUERY = "SELECT * FROM tumble(range(100), value, 50, metrics => 'sum(value) AS total') ORDER BY window_start"
ANSWER = [0, 50, 1225, 50, 100, 3725]


def run(*command, cwd=ROOT, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def numbers(table):
    return [int(number) for number in re.findall(r"\d+", table)]


@pytest.fixture(scope="module")
def workspace():
    return json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1"))


@pytest.fixture
def cargo(workspace, tmp_path):
    """Runs cargo outside the checkout. It reuses the dependencies of `make shell`."""
    folders = {
        "CARGO_BUILD_BUILD_DIR": workspace["build_directory"],
        "CARGO_TARGET_DIR": str(tmp_path / "target"),
    }
    quick = [f"--config=profile.release.package.{crate}.opt-level=0" for crate in CRATES]
    return lambda command, *args: run("cargo", command, *quick, *args, cwd=tmp_path, env=os.environ | folders)


@pytest.fixture(scope="module")
def git_url():
    """A repository of the files as they are now, at a steady path so that builds do not pile up."""
    repository = ROOT / "target/install.git"
    run("git", "init", "--quiet", "--bare", repository)
    git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}", "-c", "commit.gpgsign=false"]
    run(*git, "add", "--all")
    run(
        *git,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "--allow-empty",
        "-m",
        "Test",
    )
    return repository.as_uri()


def query_in_new_project(cargo, folder, source, patches=""):
    """The same versions, features and profiles as the shell has, or DataFusion would be built again."""
    shutil.copytree(
        Path(__file__).with_name("project"), folder, dirs_exist_ok=True, copy_function=shutil.copy
    )
    shutil.copy(ROOT / "Cargo.lock", folder)
    profiles = "".join((ROOT / "Cargo.toml").read_text().partition("[profile.")[1:])
    ours = "\n".join(f"{crate} = {source}" for crate in CRATES)
    (folder / "Cargo.toml").write_text(f"""
        package = {{ name = "newcomer", edition = "2024" }}
        [dependencies]
        datafusion = {{ version = "*", default-features = false }}
        tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}
        {ours}
        [patch.crates-io]
        {patches}
        {profiles}
    """)
    return numbers(cargo("run", "--release", "--", QUERY))


def test_new_project_uses_the_packaged_crates(workspace, cargo, tmp_path):
    chosen = [f"--package={crate}" for crate in CRATES]
    run(
        "cargo",
        "package",
        "--locked",
        "--no-verify",
        "--allow-dirty",
        f"--target-dir={tmp_path}/made",
        *chosen,
    )
    version = next(package["version"] for package in workspace["packages"] if package["name"] == "transom")
    for crate in CRATES:
        with tarfile.open(tmp_path / f"made/package/{crate}-{version}.crate") as archive:
            archive.extractall(tmp_path / "crates", filter="data")
        for name in ("README.md", "LICENSE-MIT", "LICENSE-APACHE"):
            assert (tmp_path / f"crates/{crate}-{version}" / name).read_bytes() == (ROOT / name).read_bytes()
    # Packaged files have a fixed old date, which would let cargo reuse an earlier run's build.
    for path in (tmp_path / "crates").rglob("*"):
        path.touch()

    patches = "\n".join(f'{crate}.path = "crates/{crate}-{version}"' for crate in CRATES)
    assert query_in_new_project(cargo, tmp_path, f'"{version}"', patches) == ANSWER


def test_new_project_uses_a_git_url(cargo, git_url, tmp_path):
    assert query_in_new_project(cargo, tmp_path, f'{{ git = "{git_url}" }}') == ANSWER


def test_cargo_install_gives_a_working_shell(cargo, git_url, tmp_path):
    cargo("install", "--locked", "--root", tmp_path, "--git", git_url, "transom-shell")
    assert numbers(run(tmp_path / "bin/transom", "--quiet", "-c", QUERY, cwd=tmp_path)) == ANSWER


@pytest.fixture
def download(tmp_path):
    """A folder with only the extension and the examples."""
    shutil.copy(os.environ["TRANSOM_EXTENSION"], tmp_path / "transom.duckdb_extension")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


def test_cli_and_python_install_the_extension_and_run_the_demo(download, monkeypatch):
    install = (
        "SET extension_directory = 'installed'; FORCE INSTALL './transom.duckdb_extension'; LOAD transom"
    )
    cli = [Path(sys.executable).with_name("duckdb"), "-no-init", "-unsigned", "-bail", "-cmd", install]
    printed = run(*cli, "-csv", "-f", "examples/demo.sql", cwd=download).splitlines()

    monkeypatch.chdir(download)
    con = duckdb.connect(config={"allow_unsigned_extensions": True})
    con.execute(install)
    script = re.sub(r"(?m)^\.print.*$", "", Path("examples/demo.sql").read_text())
    rows = []
    for statement in con.extract_statements(script):
        if (result := con.sql(statement.query)) is not None:
            rows += result.select("COLUMNS(*)::VARCHAR").fetchall()
    assert len(rows) >= 20
    assert {",".join(row) for row in rows} <= set(printed)


def test_another_duckdb_release_refuses_the_extension_and_goes_on(download):
    run(sys.executable, "-m", "pip", "install", "--target", download / "other", f"duckdb-cli=={OTHER_DUCKDB}")
    cli = download / "other/duckdb_cli/duckdb"
    cli.chmod(0o755)
    script = "LOAD './transom.duckdb_extension';\nSELECT 'still running';"
    done = subprocess.run([cli, "-unsigned"], input=script, cwd=download, capture_output=True, text=True)
    assert f"built specifically for DuckDB version 'v{duckdb.__version__}'" in done.stderr
    assert "still running" in done.stdout
