"""Two specialisations of one Triton kernel, with one name, one grid and one block."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(source, target, SIZE: tl.constexpr):
    offsets = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tl.store(target + offsets, 2 * tl.load(source + offsets))


source, target = (torch.empty(1 << 26, device="cuda") for _ in range(2))
for _ in range(4):
    for size in (256, 16384):
        double[(4096,)](source, target, size)
torch.cuda.synchronize()
