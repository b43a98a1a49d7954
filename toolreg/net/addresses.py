"""Which network addresses a model may reach."""

from __future__ import annotations

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from toolreg.errors import ToolConfigError

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# `is_global` has misjudged the first two in some Python releases. The last is Azure's host agent.
_NEVER_PUBLIC = [ip_network(n) for n in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32")]


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet. One that wraps another is judged by that."""
    ip = _unwrapped(address)
    if isinstance(ip, IPv6Address) and ip not in _GLOBAL_UNICAST:
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in n for n in _NEVER_PUBLIC)


def is_allowed(address: str, allow_private: bool | Sequence[str]) -> bool:
    """`allow_private` is all or nothing, or the networks to allow, such as `["10.1.0.0/16"]`."""
    if isinstance(allow_private, str):  # A config file's variables give text.
        allow_private = {"true": True, "false": False}.get(allow_private.lower(), allow_private)
    if isinstance(allow_private, bool):
        return allow_private or is_public(address)
    try:
        listed = [allow_private] if isinstance(allow_private, str) else allow_private
        networks = [ip_network(network, strict=False) for network in listed]
    except (TypeError, ValueError):
        raise ToolConfigError(
            f"allow_private must be true, false or a list of networks, got {allow_private!r}."
        ) from None
    return is_public(address) or any(_unwrapped(address) in network for network in networks)


def is_local_host(host: str) -> bool:
    """Whether a host is plainly not on the open internet. No name is looked up."""
    try:
        return not is_public(host)
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))


def _unwrapped(address: str) -> IPv4Address | IPv6Address:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if ip in _NAT64:
            return IPv4Address(int(ip) & 0xFFFFFFFF)
        return ip.ipv4_mapped or ip.sixtofour or ip
    return ip
