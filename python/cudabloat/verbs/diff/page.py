"""The HTML page of a diff is that of `cudabloat browse`, with two sides and the diff's lists."""

from cudabloat.output.printout import Printout
from cudabloat.verbs.browse.page import HtmlPage, PageChanges
from cudabloat.verbs.diff.builds import Diff
from cudabloat.verbs.diff.view.lists import whole_printout
from cudabloat.verbs.diff.view.wording import title


def diff_page(diff: Diff, advice: Printout) -> HtmlPage:
    """Gather what the page shows. The `advice` is for the new side."""
    overview = diff.overview()
    statuses = [(row.labels["kernel"], row.status) for row in overview.sections["kernel"].rows]
    changes = PageChanges(whole_printout(overview), statuses)
    page = HtmlPage(title(overview.summary), diff.sides, changes, advice)
    page.unfinished = diff.unfinished
    page.group(diff.by, diff.chosen_metrics)
    return page
