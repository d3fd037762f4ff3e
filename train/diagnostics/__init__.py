"""Tests of SMRC-SD's two premises: that a match is sound, and that it helps the teacher."""

from .replay_audit.auditing import ReplayAuditResult, audit_references
from .rescoring.running import RescoreResult, rescore

__all__ = ["ReplayAuditResult", "RescoreResult", "audit_references", "rescore"]
