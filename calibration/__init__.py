"""Turn recordings into a rig description."""

from calibration.api import check_rig, fit_rig
from calibration.layout import Layout

__all__ = ["Layout", "check_rig", "fit_rig"]
