"""These helpers lay out nvcc's cubins as Triton and CuPy lay out their caches."""

import base64
import hashlib
import json
import struct

from support import samples
from support.toolchain import compiled, source

_MATMUL = """\
extern __shared__ float global_smem[];
extern "C" __global__ void __maxnreg__(32) matmul(float *x, int n) {
  float v[TILE];
  global_smem[threadIdx.x] = x[n];
  __syncthreads();
  for (int i = 0; i < TILE; i++) v[i] = x[threadIdx.x + i * 384] + global_smem[n];
  for (int k = 0; k < n; k++)
    for (int i = 0; i < TILE; i++) v[i] = v[i] * v[(i + 1) % TILE] + 1.f;
  for (int i = 0; i < TILE; i++) x[threadIdx.x + i * 384] = v[i];
}
"""
_IR = """\
#loc = loc("/work/model.py":5:1)
module {{
  tt.func public @matmul(%x: !tt.ptr<f16> {{tt.divisibility = 16 : i32}} loc("x"(#loc)), %n: {n}) {{
    %0 = tt.dot %a, %b, %c : tensor<{m}x32xf16> * tensor<32x128xf16> -> tensor<{m}x128xf32>
  }}
}}
"""


def matmul(spills=False):
    """Return one of two cubins of the kernel `matmul`, whose shared memory is all dynamic."""
    options = ("-cubin", "-arch=sm_90", "-lineinfo", f"-DTILE={40 if spills else 4}")
    return compiled("matmul.cubin", *options, source("matmul.cu", _MATMUL)).read_bytes()


def triton_entry(cache, cubin, m=64, n="i32", **options):
    """Write a kernel with the files that accompany it, and return the cubin's path."""
    metadata = json.dumps({"num_warps": 4, "num_stages": 3, "shared": 1024, **options})
    ir = _IR.format(m=m, n=n)
    folder = triton_folder(cache, cubin + (metadata + ir).encode())
    (folder / "matmul.json").write_text(metadata)
    (folder / "matmul.ttir").write_text(ir)
    (folder / "matmul.ptx").write_bytes(samples.PTX.replace(b"put", b"matmul"))
    (folder / "matmul.cubin").write_bytes(cubin)
    return folder / "matmul.cubin"


def triton_folder(cache, key):
    folder = cache / base64.b32encode(hashlib.sha256(key).digest()).decode().rstrip("=")
    folder.mkdir(parents=True)
    return folder


def cupy_file(image, names=()):
    """Return an image as CuPy stores it, with the mangled `names` of any name expressions."""
    listed = b"".join(struct.pack("<I", len(name)) + name for name in names)
    header = b"\x93CUPYNE\0" + struct.pack("<I", len(names)) + listed if names else b""
    return hashlib.sha1(header + image).hexdigest().encode() + header + image
