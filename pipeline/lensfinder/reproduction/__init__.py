"""Table 3 of Schaefer et al. (2018): its rows, their test scores, and the page."""
