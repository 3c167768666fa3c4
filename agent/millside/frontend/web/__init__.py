"""The web page. It is drawn here, and a small script swaps in the parts that have changed."""
