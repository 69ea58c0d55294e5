"""Keeps other sites from using a logged-in browser against the page."""

from __future__ import annotations

from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from airflow_resilience._airflow.compat import conf

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LARGEST_BODY = 4096


def refuse_forgery(request: Request) -> None:
    """The login cookie's SameSite=Lax does not stop a sibling domain or another port."""
    if not _is_from_this_site(request):
        raise HTTPException(403, "The request came from another site.")
    # Another site cannot send JSON without a preflight, which covers a browser that names no origin.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "The request must be application/json.")
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or len(length) > 9 or int(length) > _LARGEST_BODY:
        raise HTTPException(413, f"The request must state its length, of {_LARGEST_BODY} bytes at most.")


def _is_from_this_site(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):  # Browsers send it over HTTPS and to localhost.
        return site == "same-origin"
    origin = request.headers.get("origin")
    ours = (request.headers.get("host"), urlsplit(conf.get("api", "base_url", fallback=None) or "").netloc)
    return origin is None or origin.partition("://")[2] in filter(None, ours)
