"""Finds things in a written report."""

import re

from screening.report.cases import Case

MARKUP = """</script><img src=x onerror="alert('é')">{{7*7}}&amp;"""


def page_of(results, name):
    """The page of the image with that name, which lies beside the results."""
    return results / f"report/cases/{Case({'path': str(results.parent / name)}).id}.html"


def listed(results, worklist):
    """The paths on a list, in its order."""
    page = (results / f"report/{worklist}.html").read_text()
    return re.findall(r'class="quiet file" title="(.*?)"', page)
