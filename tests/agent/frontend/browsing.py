"""A plain HTTP client that follows no redirect, and sends just the headers that a test gives it."""

import http.client
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

from prometheus_client.parser import text_string_to_metric_families


def fetch(url, form=None, headers=(), tls=None, source="127.0.0.1"):
    parts, options = urlsplit(url), {"timeout": 30, "source_address": (source, 0)}
    if tls:
        peer = http.client.HTTPSConnection(parts.netloc, context=tls, **options)
    else:
        peer = http.client.HTTPConnection(parts.netloc, **options)
    headers = {"Content-Type": "application/x-www-form-urlencoded"} | dict(headers)
    peer.request("POST" if form else "GET", url.split(parts.netloc)[1], form and urlencode(form), headers)
    with peer.getresponse() as response:
        reply = SimpleNamespace(
            status=response.status, headers=response.headers, text=response.read().decode()
        )
    peer.close()
    return reply


def scrape(url, **options):
    """(name, the labels' values other than the line's) -> value."""
    families = text_string_to_metric_families(fetch(f"{url}/metrics", **options).text)
    return {
        (
            sample.name,
            *(value for label, value in sorted(sample.labels.items()) if label != "line"),
        ): sample.value
        for family in families
        for sample in family.samples
    }
