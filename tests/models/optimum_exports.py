"""Exports by optimum and by onnxruntime-genai's builder. Each has a folder of its own for its
packages, since optimum needs an older transformers."""

import os
import subprocess
import sys
from pathlib import Path

from cases import FOLDER

PACKAGES = {
    "optimum": [
        *("optimum-onnx==0.1.*", "optimum==2.1.*", "transformers==4.57.*", "tokenizers==0.22.*"),
        *("huggingface_hub<1", "requests", "urllib3", "charset_normalizer"),
    ],
    "genai": ["onnxruntime-genai==0.18.*"],
}
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def made_by(tool, name, *arguments):
    """The folder that Python writes, when it is given the arguments and then a path."""
    folder, packages = FOLDER / name, FOLDER / tool
    if folder.exists():
        return folder
    if not packages.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*install, "--target", packages, *PACKAGES[tool]], check=True)
    unfinished = folder.with_suffix(f".{os.getpid()}.part")
    environment = {**os.environ, "PYTHONPATH": str(packages)}
    command = [sys.executable, *arguments, unfinished]
    subprocess.run(command, check=True, env=environment, cwd=FOLDER)
    return unfinished.rename(folder)


def exported(name, repository, task):
    arguments = ["--model", repository, "--task", f"{task}-with-past"]
    return made_by("optimum", name, "-m", "optimum.exporters.onnx", *arguments)


def whisper_tiny():
    return exported("whisper-tiny", "openai/whisper-tiny", "automatic-speech-recognition")


def built(name, repository, precision, provider):
    arguments = ["-m", repository, "-p", precision, "-e", provider]
    arguments += ["--extra_options", "hf_token=false", "-o"]
    return made_by("genai", name, "-m", "onnxruntime_genai.models.builder", *arguments)


def seeded(tool, family):
    script = Path(__file__).with_name("seeded_decoders.py")
    return made_by(tool, f"seeded-{tool}", script, tool) / family
