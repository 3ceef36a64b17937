"""Which host names mean this machine."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Say whether a host name or address, without brackets or port, is loopback. No name is resolved.

    >>> [is_loopback(host) for host in ("localhost", "127.0.0.2", "::1", "0.0.0.0", "example.com")]
    [True, True, True, False, False]
    """
    if host in ("localhost", "127.0.0.1"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_this_machine(host: str) -> bool:
    """Say whether a connection to a host stays on this machine. One to 0.0.0.0 does, though that is not loopback."""
    name = host.rstrip(".")
    return is_loopback(name) or name in ("0.0.0.0", "::") or name.endswith(".localhost")
