"""The build's line says what an edit did to the kernels, without any budget."""

from support.spilling import FILES, KERNEL


def test_a_kernel_that_starts_to_spill_is_named_once(project):
    project.create(
        """
        add_library(parts OBJECT filter.cu)
        add_library(whole SHARED $<TARGET_OBJECTS:parts>)
        """
    )
    project.write({**FILES, "filter.cu": KERNEL.replace("(512, 4)", "(512, 1)")})
    project.configure()
    assert " -> " not in project.build()

    project.write(FILES)
    (line,) = (line for line in project.build().splitlines() if " -> " in line)
    assert line.startswith("    filter: registers ")
    assert " -> 32, spills 0 -> " in line
