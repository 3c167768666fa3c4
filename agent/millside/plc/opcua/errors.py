"""asyncua's errors, each with the fault that names its cause."""

from collections.abc import Iterator
from contextlib import contextmanager

from asyncua import ua

from millside.core.faults import Fault
from millside.plc.driver import LinkError

FAULTS = {  # by how the status code's name begins
    ("BadSecurityChecks", "BadCertificate", "BadApplicationSignature"): Fault.PLC_REFUSES_AGENT,
    ("BadInvalidTimestamp",): Fault.PLC_REFUSES_AGENT,
    ("BadSecurityPolicy", "BadSecurityMode"): Fault.PLC_SECURITY,
    ("BadIdentity", "BadUserAccessDenied", "BadUserSignature"): Fault.PLC_LOGIN,
    ("BadTooManySessions", "BadMaxConnections", "BadTcpServerTooBusy"): Fault.PLC_FULL,
    ("BadTimeout", "BadServerTooBusy"): Fault.PLC_SLOW,
}


@contextmanager
def as_link_errors() -> Iterator[None]:
    try:
        yield
    except ua.UaStatusCodeError as error:
        name = ua.StatusCode(error.code).name
        faults = (fault for starts, fault in FAULTS.items() if name.startswith(starts))
        raise LinkError(name, next(faults, Fault.PLC_DOWN)) from error
    except ua.UaError as error:
        raise LinkError(str(error) or repr(error)) from error
