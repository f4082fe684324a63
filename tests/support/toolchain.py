"""nvcc and NVIDIA's binary tools, from the wheels that `./dev` installs."""

import subprocess
import sysconfig
from pathlib import Path

CUDA = Path(sysconfig.get_path("purelib"), "nvidia", "cu13")
NVCC, CUOBJDUMP, NVDISASM = (CUDA / "bin" / name for name in ("nvcc", "cuobjdump", "nvdisasm"))
KERNELS = Path(__file__).resolve().parents[1] / "kernels"


def run(*command, cwd=None, env=None):
    """What a command prints on both streams. It must succeed."""
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}"
    return result.stdout


def nvcc(*arguments, cwd=None):
    return run(NVCC, f"-L{CUDA / 'lib'}", *arguments, cwd=cwd)


def gencode(*targets):
    """nvcc's options for labels such as `sm_90a`, `compute_90` and `lto_90`."""
    return [f"-gencode=arch=compute_{target.partition('_')[2]},code={target}" for target in targets]
