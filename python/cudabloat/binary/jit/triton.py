"""Reads what Triton records beside a cubin. torch.compile keeps its kernels in the same way.

    <hash>/matmul.cubin     the code
    <hash>/matmul.json      the options, and the shared memory that a launch asks for
    <hash>/matmul.ttir      the kernel once its `constexpr` arguments are filled in

No file names the `constexpr` arguments. Block sizes show only as the shapes of tensors.
"""

import math
from pathlib import Path, PureWindowsPath
from typing import Annotated

import msgspec

from cudabloat.base.errors import InputError
from cudabloat.base.files import printable
from cudabloat.base.lazy_regex import regex
from cudabloat.binary.containers.file_view import map_file
from cudabloat.binary.model import Count, Variant

INDUCTOR_FILE = regex(r"c[a-z2-7]{51}\..*")
"""torch.compile names each file that it generates by a hash."""

_WARP_SIZE = 32
_SHARED_ARRAY = regex(rb"global_smem")
_SOURCE = regex(r'loc\("([^"\n]+\.py)":\d')
_SIGNATURE = regex(r"tt\.func public @.*")
_ARGUMENT = regex(r"%(\w+): ([^%]*)")
_POINTEE = regex(r"!tt\.(?:ptr<|tensordesc<(?:tensor<)?(?:\d+x)*)(\w+)")
_DOT = regex(r"tt\.dot .*: tensor<(?:\d+x)?(\d+)x(\d+)x\w+> \* tensor<(?:\d+x)?\d+x(\d+)x\w+>")
_SHAPE = regex(r"tensor<(\d{1,9}(?:x\d{1,9})*)x")


class _Metadata(msgspec.Struct):
    """The fields of Triton's JSON file that matter here."""

    num_warps: Annotated[int, msgspec.Meta(ge=1, le=1024)]
    num_stages: Count
    shared: Count
    num_ctas: Count = 1
    maxnreg: Count | None = None


def read_variant(cubin: Path) -> Variant | None:
    """Describe how Triton has compiled a cubin, or return None if no file beside it tells."""
    try:
        metadata = msgspec.json.decode(_text_beside(cubin, ".json"), type=_Metadata)
    except (msgspec.MsgspecError, RecursionError):
        return None
    # Under TRITON_STORE_BINARY_ONLY there is none.
    ir = _text_beside(cubin, ".ttir")
    signature = match[0] if (match := _SIGNATURE.search(ir)) else ""
    settings = (
        _tile(ir),
        "+".join(dict.fromkeys(_POINTEE.findall(signature))),
        f"ctas={metadata.num_ctas}" if metadata.num_ctas > 1 else "",
        f"maxnreg={metadata.maxnreg}" if metadata.maxnreg else "",
        f"warps={metadata.num_warps}",
        f"stages={metadata.num_stages}",
    )
    source = _SOURCE.search(ir)
    return Variant(
        settings=",".join(filter(None, settings)),
        threads=metadata.num_warps * _WARP_SIZE,
        dynamic_shared=metadata.shared,
        arguments=tuple((name, _argument(text)) for name, text in _ARGUMENT.findall(signature)),
        source=printable(PureWindowsPath(source[1]).name) if source else None,
    )


def is_tritons(cubin: Path) -> bool:
    """Tell from the PTX in its line info whether a cubin uses Triton's array of shared memory."""
    return bool(_SHARED_ARRAY.search(map_file(cubin).data))


def _text_beside(cubin: Path, suffix: str) -> str:
    """Return the text of the file with another suffix, or "" if none can be read."""
    try:
        return str(map_file(cubin.with_suffix(suffix)).data, "utf-8", "replace")
    except InputError:
        return ""


def _tile(ir: str) -> str:
    """Return MxNxK of the first matrix product, or else the shape of the largest tensor."""
    if dot := _DOT.search(ir):
        rows, depth, columns = dot.groups()
        return f"{rows}x{columns}x{depth}"
    shapes: list[str] = _SHAPE.findall(ir)
    return max(shapes, key=lambda shape: math.prod(map(int, shape.split("x"))), default="")


def _argument(declaration: str) -> str:
    """Describe an argument by its type, and by whether it is known to be a multiple of 16."""
    pointee = _POINTEE.match(declaration)
    type_name = pointee[1] if pointee else declaration.partition(" ")[0].rstrip(",)")
    return f"{type_name}:16" if "tt.divisibility" in declaration else type_name
