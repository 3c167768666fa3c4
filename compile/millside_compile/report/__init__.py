"""Self-contained HTML pages: `page` has the skeleton and `plots` the figures."""
