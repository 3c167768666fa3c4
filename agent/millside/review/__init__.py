"""How a line has done: the figures behind the page's Results tab and `millside report`."""
