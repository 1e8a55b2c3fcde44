"""A virtual environment in the checkout, made on first use with nothing but Python."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def python_with(name: str, extras: str = "") -> Path:
    """The interpreter of an environment that has ngramdb and these extras."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("ngramdb needs Python 3.11 or later")
    folder = ROOT / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wanted = f"{ROOT} {sys.version} {extras}".encode() + (ROOT / "pyproject.toml").read_bytes()
    stamp = folder / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if not stamp.exists():
        print(f"Setting up {name} ...", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        project = f".[{extras}]" if extras else "."
        install = [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-e"]
        if subprocess.call([*install, project], cwd=ROOT):
            sys.exit("could not install ngramdb; see pip's message above")
        stamp.touch()
    return python
