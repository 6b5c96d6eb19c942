"""Measures of interest and tests of significance, as functions of counts."""
