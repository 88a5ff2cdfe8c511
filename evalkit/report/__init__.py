"""What users see of results: tables, plots, report.html and run folders."""

from evalkit.report.folder import check_out, read_run, write_run
from evalkit.report.nist import export_nist
from evalkit.report.page import results_html
from evalkit.report.plots import check_plots, save_plots
from evalkit.report.styles import check_style, narrow, print_results

__all__ = [
    "check_out",
    "check_plots",
    "check_style",
    "export_nist",
    "narrow",
    "print_results",
    "read_run",
    "results_html",
    "save_plots",
    "write_run",
]
