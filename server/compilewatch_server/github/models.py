"""Issues and commits, with only the fields of GitHub's answers that we use."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import AliasPath, AwareDatetime, BaseModel, Field

from compilewatch_common.references import IssueRef

SEARCH_CAP = 1000

State = Literal["open", "closed"]


@dataclass(frozen=True)
class Issue:
    ref: IssueRef
    """Where it is now, which after a transfer is not where it was asked for."""
    title: str
    body: str
    state: State
    labels: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    """Filled only by `GitHub.issue`."""
    updated_at: datetime | None = None
    etag: str | None = None
    """Filled only by `GitHub.issue_state`."""


@dataclass(frozen=True)
class SearchPage:
    issues: list[Issue]
    total: int
    incomplete: bool
    """GitHub's search timed out, so there may be matches that no page lists."""
    next_page: int | None

    @property
    def capped(self) -> bool:
        """Whether more match than GitHub will list. Narrow the query to reach the rest."""
        return self.total > SEARCH_CAP


class Commit(BaseModel):
    sha: str = Field(pattern=r"^[0-9a-f]{40}$")
    message: str = Field(validation_alias=AliasPath("commit", "message"))
    date: AwareDatetime = Field(validation_alias=AliasPath("commit", "committer", "date"))


class Comparison(BaseModel):
    total_commits: int
    commits: list[Commit]


class Pull(BaseModel):
    head: str = Field(validation_alias=AliasPath("head", "ref"))
    base: str = Field(validation_alias=AliasPath("base", "ref"))
    trunk: str = Field(validation_alias=AliasPath("base", "repo", "default_branch"))

    @property
    def stack(self) -> str | None:
        """The branch on which ghstack keeps it with its parents, if its own diff leaves those out."""
        own = re.fullmatch(r"(gh/[^/]+/\d+)/head", self.head)
        return f"{own[1]}/orig" if own and self.base.startswith("gh/") else None


class _Label(BaseModel):
    name: str


class Comment(BaseModel):
    body: str | None = None


class Account(BaseModel):
    login: str
    type: str = "User"


class OwnComment(Comment):
    id: int
    user: Account | None = None
    """None once its author's account is deleted."""


class IssueAnswer(BaseModel):
    repository_url: str
    number: int
    title: str
    body: str | None = None
    state: State
    labels: list[_Label | str] = []
    comments: int = 0
    updated_at: datetime | None = None

    def public(self) -> Issue:
        ref = IssueRef("/".join(self.repository_url.split("/")[-2:]), self.number)
        labels = [label if isinstance(label, str) else label.name for label in self.labels]
        return Issue(ref, self.title, self.body or "", self.state, labels, updated_at=self.updated_at)


class SearchAnswer(BaseModel):
    total_count: int
    incomplete_results: bool
    items: list[IssueAnswer]
