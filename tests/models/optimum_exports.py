"""Exports by optimum, which needs an older transformers and so gets a folder of its own."""

import os
import subprocess
import sys

from cases import FOLDER

PACKAGES = [
    *("optimum-onnx==0.1.*", "optimum==2.1.*", "transformers==4.57.*", "tokenizers==0.22.*"),
    *("huggingface_hub<1", "requests", "urllib3", "charset_normalizer"),
]


def exported(repository, task):
    folder, packages = FOLDER / repository.split("/")[1], FOLDER / "optimum"
    if folder.exists():
        return folder
    if not packages.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*install, "--target", packages, *PACKAGES], check=True)
    unfinished = folder.with_suffix(f".{os.getpid()}.part")
    command = [sys.executable, "-m", "optimum.exporters.onnx", "--model", repository]
    environment = {**os.environ, "PYTHONPATH": str(packages)}
    subprocess.run([*command, "--task", task, unfinished], check=True, env=environment)
    return unfinished.rename(folder)


def whisper_tiny():
    return exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")
