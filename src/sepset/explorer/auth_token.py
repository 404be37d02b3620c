"""The bearer token that denies the machine's other users access to the explorer's API."""

import secrets


class AuthToken:
    """A secret that the page sends with every API request. It is valid for one server's life."""

    def __init__(self) -> None:
        self._secret = secrets.token_urlsafe(16)
        self._tickets: list[str] = []

    @property
    def page_path(self) -> str:
        """The URL path and query string that pass the token to the page."""
        return f"/?key={self._secret}"

    def verify_header(self, authorization: str) -> bool:
        return _compare_secrets(authorization, f"Bearer {self._secret}")

    def issue_ticket(self) -> str:
        """A single-use path that redirects to `page_path`; a browser's command line is public."""
        self._tickets.append(secrets.token_urlsafe(16))
        return f"/open/{self._tickets[-1]}"

    def redeem_ticket(self, ticket: str) -> bool:
        is_valid = any(_compare_secrets(ticket, issued) for issued in self._tickets)
        if is_valid:
            self._tickets.remove(ticket)
        return is_valid


def _compare_secrets(received: str, expected: str) -> bool:
    return secrets.compare_digest(received.encode(), expected.encode())
