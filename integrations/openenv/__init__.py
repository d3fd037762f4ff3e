"""OpenEnv in both directions: `serve` hosts an environment, and an address names a remote one."""

from .serving import serve

__all__ = ["serve"]
