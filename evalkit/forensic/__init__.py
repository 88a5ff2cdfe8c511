"""A forensic case: a validation under the case's conditions, and then its likelihood ratio."""
