"""Architectures that no GPU needs, and those that a compatible one would cover."""

from collections.abc import Callable, Iterator

from cudabloat.advice.losses import FUTURE_GPU, described, losses
from cudabloat.advice.record import Advice, Basis, Subject
from cudabloat.analysis.coverage import chosen_image
from cudabloat.arch import TEGRA, Arch, arch_order
from cudabloat.model import Artifact, Fatbin, Image

_DESKTOP_AND_SERVER = {35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 107, 120, 121}
_OF_NVCC = ("sass", "ptx", "lto")
"""The kinds of image that CMAKE_CUDA_ARCHITECTURES decides on."""


def needless_ptx(subject: Subject) -> Iterator[Advice]:
    fatbins = _own_fatbins(subject.artifact)
    gpus = _DESKTOP_AND_SERVER | {arch.number for arch in _archs(fatbins)} - TEGRA

    def is_needless(image: Image, fatbin: Fatbin) -> bool:
        return all(chosen_image(fatbin.images, gpu) is not image for gpu in (*gpus, FUTURE_GPU))

    candidates = (arch for arch in _archs(fatbins) if arch.prefix == "compute")
    if dropped := [arch for arch in candidates if _everywhere(fatbins, arch, is_needless)]:
        names = ", ".join(map(str, dropped))
        cost = "None: every GPU takes SASS or a newer PTX."
        finding = f"no desktop or server GPU would compile {names}"
        if lost := losses(subject.table, _images(fatbins, dropped)):
            cost = f"{described(lost)} Desktop and server GPUs take SASS or a newer PTX."
            finding += f"; {', '.join(f'sm_{gpu}' for gpu in lost)} would"
        yield _drop(subject, "ptx", dropped, finding, cost)


def covered_sass(subject: Subject) -> Iterator[Advice]:
    fatbins = _own_fatbins(subject.artifact)
    for arch in (arch for arch in _archs(fatbins) if arch.prefix == "sm" and arch.suffix != "a"):
        substitutes = {
            _older_sass(fatbin, arch.number)
            for fatbin in fatbins
            if any(image.arch == str(arch) for image in fatbin.images)
        }
        if None not in substitutes and not losses(subject.table, _images(fatbins, [arch])):
            other = " or ".join(sorted(filter(None, substitutes)))
            cost = (
                f"An sm_{arch.number} GPU runs the code for {other}, which is not tuned for it and "
                f"lacks whatever is under __CUDA_ARCH__ >= {arch.number}0. No kernel becomes a "
                "stub, but measure the speed."
            )
            yield _drop(subject, "arch", [arch], f"{other} also runs on sm_{arch.number}", cost)


def _images(fatbins: list[Fatbin], archs: list[Arch]) -> list[Image]:
    labels = set(map(str, archs))
    return [image for fatbin in fatbins for image in fatbin.images if image.arch in labels]


def _older_sass(fatbin: Fatbin, gpu: int) -> str | None:
    older = (i for i in fatbin.images if i.kind == "sass" and arch_order(i.arch)[1] < gpu)
    substitute = chosen_image(older, gpu)
    return substitute.arch if substitute else None


def _own_fatbins(artifact: Artifact) -> list[Fatbin]:
    """Not the pre-link copies of a prebuilt library, which has architectures of its own."""
    every = (fatbin for member in artifact.members for fatbin in member.fatbins)
    fatbins = [one for one in every if all(image.kind in _OF_NVCC for image in one.images)]
    linked = {image.arch for fatbin in fatbins if not fatbin.prelink for image in fatbin.images}
    return [f for f in fatbins if all(i.arch in linked for i in f.images if i.kind == "sass")]


def _archs(fatbins: list[Fatbin]) -> list[Arch]:
    labels = sorted({image.arch for fatbin in fatbins for image in fatbin.images}, key=arch_order)
    return [arch for label in labels if (arch := Arch.parse(label or ""))]


def _everywhere(fatbins: list[Fatbin], arch: Arch, holds: Callable[[Image, Fatbin], bool]) -> bool:
    label = str(arch)
    return all(holds(i, fatbin) for fatbin in fatbins for i in fatbin.images if i.arch == label)


def _drop(subject: Subject, rule: str, dropped: list[Arch], finding: str, cost: str) -> Advice:
    fatbins = _own_fatbins(subject.artifact)
    images = _images(fatbins, dropped)
    kept = [arch for arch in _archs(fatbins) if arch not in dropped and arch.prefix != "lto"]
    items = []
    for number, suffix in sorted({(arch.number, arch.suffix) for arch in kept}):
        real, virtual = (Arch(prefix, number, suffix) in kept for prefix in ("sm", "compute"))
        items.append(
            f"{number}{suffix}{'' if real and virtual else '-real' if real else '-virtual'}"
        )
    # In a concatenated group, an image that resembles its neighbours costs less than its share.
    basis: Basis = "upper bound" if any(image.grouped for image in images) else "measured"
    change = f"set(CMAKE_CUDA_ARCHITECTURES {' '.join(items)})"
    return subject.advice(rule, sum(i.file_size for i in images), basis, finding, change, cost)
