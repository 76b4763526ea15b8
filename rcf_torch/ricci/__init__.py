"""Exact Ollivier and Lin-Lu-Yau curvature, Ricci flow, and what its lengths tell."""

from rcf_torch.ricci.analysis import GroupLengths, backbone, communities, distances, group_lengths
from rcf_torch.ricci.curvature import lly_curvature, ollivier_curvature
from rcf_torch.ricci.flow import RicciFlow, RicciHistory, dgsl_ocf, ricci_flow

__all__ = [
    "GroupLengths",
    "RicciFlow",
    "RicciHistory",
    "backbone",
    "communities",
    "dgsl_ocf",
    "distances",
    "group_lengths",
    "lly_curvature",
    "ollivier_curvature",
    "ricci_flow",
]
