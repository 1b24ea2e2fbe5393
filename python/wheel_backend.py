"""Builds the wheel: the Python package with libgpuward inside.

It needs nothing from a package index, which clusters often cannot reach. GPUWARD_LIBRARY names a library that is
already built; otherwise CMake builds one.
"""
from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
VERSION = re.findall(r"project\(gpuward VERSION (\S+)", (TOP / "CMakeLists.txt").read_text())[0]
METADATA = f"""Metadata-Version: 2.1
Name: gpuward
Version: {VERSION}
Summary: GPUs, the processes on them and their health, on AMD, Hygon and NVIDIA
License: MIT
Requires-Python: >=3.8
"""
SOURCES = ["CMakeLists.txt", "LICENSE", "README.md", "cmake", "include", "pyproject.toml", "python", "src"]


def library_bytes() -> bytes:
    if os.environ.get("GPUWARD_LIBRARY"):
        return Path(os.environ["GPUWARD_LIBRARY"]).read_bytes()
    with tempfile.TemporaryDirectory() as build:
        subprocess.check_call(["cmake", "-S", str(TOP), "-B", build])
        subprocess.check_call(["cmake", "--build", build, "--target", "libgpuward", "-j", str(os.cpu_count() or 1)])
        return Path(build, "libgpuward.so.1").read_bytes()


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None) -> str:
    tag = f"py3-none-linux_{platform.machine()}"
    info = f"gpuward-{VERSION}.dist-info"
    files = {
        f"gpuward/{path.name}": path.read_bytes()
        for path in sorted((TOP / "python/gpuward").glob("*"))
        if path.suffix in (".py", ".typed")
    }
    files["gpuward/libgpuward.so.1"] = library_bytes()
    files[f"{info}/LICENSE"] = (TOP / "LICENSE").read_bytes()
    files[f"{info}/METADATA"] = METADATA.encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: gpuward\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = "".join(record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    wheel_name = f"gpuward-{VERSION}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, wheel_name), "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel_name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    folder = f"gpuward-{VERSION}"
    with tarfile.open(Path(sdist_directory, f"{folder}.tar.gz"), "w:gz") as archive:
        for name in SOURCES:
            archive.add(
                TOP / name, f"{folder}/{name}", filter=lambda item: None if "__pycache__" in item.name else item
            )
        with tempfile.NamedTemporaryFile("w") as description:
            print(METADATA, file=description, flush=True)
            archive.add(description.name, f"{folder}/PKG-INFO")
    return f"{folder}.tar.gz"
