"""Usage: onnxruntime_headers.py FOLDER

Fetches ONNX Runtime's headers from conda-forge into FOLDER/include. Its own wheels hold none.
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import rattler

# The headers are the same for every system.
PACKAGE = "onnxruntime-cpp ==1.24.2 hc421db2_0_cpu"
SHA256 = "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c"


async def fetch(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        gateway = rattler.Gateway(cache_dir=Path(scratch, "index"))
        [[record]] = await gateway.query(["conda-forge"], ["linux-64"], [PACKAGE], recursive=False)
        if record.sha256 != bytes.fromhex(SHA256):
            sys.exit(f"{record.file_name} does not have the SHA-256 {SHA256}")
        package = Path(scratch, "package")
        await rattler.install([record], package, Path(scratch, "cache"), show_progress=False)
        # A rename, so that an interrupted fetch leaves nothing for the build to find.
        shutil.rmtree(folder / "include", ignore_errors=True)
        (package / "include").rename(folder / "include")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(fetch(Path(sys.argv[1])))
