"""Renders results: tables, plots, report.html and submissions."""

from evalkit.report.case import case_text, write_case
from evalkit.report.choosing import narrow, rename
from evalkit.report.listening import write_listening_page
from evalkit.report.nist import export_nist
from evalkit.report.page import results_html, write_run
from evalkit.report.plots import Drawing, check_plots, figures, save_plots
from evalkit.report.styles import check_style, print_errors, print_results
from evalkit.runs.folder import check_out, read_run

__all__ = [
    "Drawing",
    "case_text",
    "check_out",
    "check_plots",
    "check_style",
    "export_nist",
    "figures",
    "narrow",
    "print_errors",
    "print_results",
    "read_run",
    "rename",
    "results_html",
    "save_plots",
    "write_case",
    "write_listening_page",
    "write_run",
]
