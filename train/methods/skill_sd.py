"""Skill-SD, the baseline that was released with SDAR (arXiv 2605.15155)."""

from pydantic import Field

from .distilling import K3Distilling


class SkillSd(K3Distilling):
    """GRPO, and K3 towards a teacher that reads a fixed bank of skills."""

    class Options(K3Distilling.Options):
        weight: float = Field(0.001, ge=0)
