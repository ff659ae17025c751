"""A frontier as one self-contained page."""

import vl_convert
from markupsafe import Markup

from nbreplay.charts import STYLE
from nbreplay.reports.page.environment import template_environment
from nbreplay.reports.page.looks import looks_of
from nbreplay.routing.plot import chart_of
from nbreplay.routing.result import (
    Frontier,
    about_choosing,
    about_judging,
    answer,
    tables,
)


def page_of(found: Frontier) -> str:
    chart = chart_of(found.points, found.chosen) | {
        "background": None,
        "config": STYLE | {"aria": False},
    }
    return (
        template_environment(looks_of([found.best.label]))
        .get_template("frontier.html")
        .render(
            found=found,
            answer=answer(found),
            about=(about_judging(found), about_choosing(found)),
            tables=tables(found),
            chart=Markup(vl_convert.vegalite_to_svg(chart, allowed_base_urls=[])),
            warnings=found._warnings(),
        )
    )
