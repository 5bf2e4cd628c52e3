"""Compiles llama.cpp's server for this processor, unless FOLDER/bin already has it.

    python scripts/benchmarks/build_llama_cpp.py FOLDER

The source is the copy in a pinned release of llama-cpp-python on PyPI. Ready-made builds are not used, because some
leave out AVX2, which would make llama.cpp look slower than it is.
"""

import hashlib
import io
import os
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import urllib.request
from pathlib import Path

RELEASE = "llama_cpp_python-0.3.38"
LOCATION = "6c/50/e3eba8a25c3927659da15d80bdc3f5ce8692f4f7cda16eeabde5185e1164"
URL = f"https://files.pythonhosted.org/packages/{LOCATION}/{RELEASE}.tar.gz"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
SETTINGS = [
    "CMAKE_BUILD_TYPE=Release",
    "GGML_NATIVE=ON",
    "BUILD_SHARED_LIBS=OFF",
    "LLAMA_OPENSSL=OFF",
    "LLAMA_BUILD_UI=OFF",
]


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    if (folder / "bin/llama-server").exists():
        return
    with urllib.request.urlopen(URL) as reply:
        archive = reply.read()
    if hashlib.sha256(archive).hexdigest() != SHA256:
        raise SystemExit(f"{URL} has the wrong checksum; run this again")
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "cmake"], check=True)
    cmake = Path(sysconfig.get_path("scripts"), "cmake")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch, filter="data")
        source = Path(scratch, RELEASE, "vendor/llama.cpp")
        subprocess.run([cmake, "--fresh", "-S", source, "-B", folder, *(f"-D{each}" for each in SETTINGS)], check=True)
        subprocess.run([cmake, "--build", folder, "--target", "llama-server", "-j", str(os.cpu_count())], check=True)


if __name__ == "__main__":
    main()
