"""The shapes of the REST API. Pages render the same objects."""

from compilewatch_server.web.schemas.base import Page, Problem, Schema
from compilewatch_server.web.schemas.catalog import (
    BugDetail,
    BugSummary,
    Candidate,
    Standing,
    Submission,
    Submitted,
)
from compilewatch_server.web.schemas.channels import Build, Channel, Overview
from compilewatch_server.web.schemas.differences import Bisection, BisectionRequest, Change, Event, Feed
from compilewatch_server.web.schemas.verdicts import HistoryItem, Run, VersionStatus

__all__ = [
    "Bisection",
    "BisectionRequest",
    "BugDetail",
    "BugSummary",
    "Build",
    "Candidate",
    "Change",
    "Channel",
    "Event",
    "Feed",
    "HistoryItem",
    "Overview",
    "Page",
    "Problem",
    "Run",
    "Schema",
    "Standing",
    "Submission",
    "Submitted",
    "VersionStatus",
]
