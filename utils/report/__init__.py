"""report.html: one file, with no script and nothing to fetch."""

from .page import report_run, write_report

__all__ = ["report_run", "write_report"]
