"""report.html: one page that works offline, and says why a run took as long as it did."""

from eafl_des.plots.report.page import render_report

__all__ = ["render_report"]
