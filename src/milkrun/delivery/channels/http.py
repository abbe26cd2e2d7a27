"""What a failed HTTP request proves about the message that it carried."""

import socket
import ssl

from milkrun.core.network import causes, reason_for
from milkrun.delivery.channels.base import Outcome

_TURNED_AWAY_FOR_NOW = (408, 425, 429, 503)
# 303 points to a result, and 409 is how some services say "I have this one already".
_MAY_HAVE_BEEN_TAKEN = (303, 409)
# urllib3's, known by name because importing it is slow. Its errors for a refusal or an unknown host descend from it.
_NO_CONNECTION = "ConnectTimeoutError"


def outcome_of_refusal(status: int, detail: str) -> Outcome:
    """For any answer but a success. A server that broke down may have done the work first."""
    if status in _TURNED_AWAY_FOR_NOW:
        return Outcome("failed", detail, retryable=True)
    return Outcome("unknown" if status >= 500 or status in _MAY_HAVE_BEEN_TAKEN else "failed", detail)


def outcome_of_silence(error: BaseException, service: str) -> Outcome:
    """For a request that got no answer."""
    for cause in causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Outcome("failed", f"the certificate of {service} is not trusted ({reason_for(error)})")
        if isinstance(cause, ConnectionRefusedError | socket.gaierror) or any(
            kind.__name__ == _NO_CONNECTION for kind in type(cause).__mro__
        ):
            return Outcome("failed", f"cannot reach {service} ({reason_for(error)})", retryable=True)
    return Outcome("unknown", f"{service} gave no answer after the request had left ({reason_for(error)})")
