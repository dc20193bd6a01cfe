"""What a bisection has found so far. Pages, alerts and the command all show this."""

from typing import Literal

from pydantic import BaseModel, Field

from compilewatch_common.vocabulary import ChangeType

Conclusion = Literal["commit", "commit_range", "native", "adjacent", "range", "no_change", "untestable"]
_INCONCLUSIVE: set[Conclusion | None] = {"commit_range", "range", "no_change", "untestable"}
_WORK_MOVED: dict[ChangeType | None, str] = {"slower": "rose", "faster": "fell"}


class Commit(BaseModel):
    sha: str
    title: str
    url: str
    suspect: bool = Field(False, description="It touches the layer that changed or a file in the traceback.")


class PackageChange(BaseModel):
    name: str
    before: str | None
    after: str | None


class Finding(BaseModel):
    conclusion: Conclusion | None = Field(None, description="Null until the bisection has ended.")
    type: ChangeType | None = Field(None, description="That of the change, if one was found.")
    before: str
    after: str
    confidence: float | None = Field(None, description="That the passing side did not pass by luck.")
    untested: list[str] = Field([], description="Builds between the two that gave no answer.")
    not_run: list[str] = Field([], description="Those of `untested` on which the bug was never tried.")
    releases: tuple[str, str] | None = Field(
        None, description="The same change among releases, where the nightlies leave a range."
    )
    compare_url: str | None = None
    commits: list[Commit] = Field([], description="Those that may be the cause, likeliest first.")
    commit_count: int | None = Field(None, description="How many there are; the list may be cut short.")
    packages: list[PackageChange] = []
    searched_with: str | None = Field(
        None, description="The bug whose runs searched the commits for every bug with this cause."
    )
    note: str = Field("", description="Why it went no further.")

    def ended_at_builds(self, **changes: object) -> "Finding":
        """Conclude with the two builds alone: a range if any between them gave no answer."""
        return self.model_copy(update={"conclusion": "range" if self.untested else "adjacent", **changes})

    @property
    def is_inconclusive(self) -> bool:
        return self.conclusion in _INCONCLUSIVE and not self._is_only_not_run

    @property
    def is_only_listed(self) -> bool:
        """Whether it has the commits between two builds, but no search of them."""
        return bool(self.commits) and self.conclusion in ("adjacent", "range")

    @property
    def _is_only_not_run(self) -> bool:
        return self.conclusion == "range" and self.type is not None and self.not_run == self.untested

    @property
    def sentence(self) -> str:
        return self.worded(fallback=False)

    def worded(self, fallback: bool) -> str:
        """Put the finding into words. A change to a `fallback` to eager is not called a fix."""
        between = f"between {self.before} and {self.after}"
        verb = "Fell back to eager" if fallback and self.type == "fixed" else str(self.type).capitalize()
        count = self.commit_count or len(self.commits)
        match self.conclusion:
            case None:
                text = f"Narrowing: it lies {between}."
            case "commit":
                text = f"The cause is commit {self.commits[0].sha[:12]}: {self.commits[0].title}"
            case "commit_range":
                text = f"Inconclusive: the cause is one of {count} commits that could not be told apart."
            case "native":
                text = f"The cause is in native code or a dependency that changed {between}."
            case "adjacent":
                text = f"Narrowed to the adjacent builds {self.before} and {self.after}."
            case "range" if self._is_only_not_run:
                builds = "build between them was" if len(self.not_run) == 1 else "builds between them were"
                text = f"{verb} {between}. The {builds} not run."
            case "range" if self.type and self.not_run:
                counts = (
                    f"{len(self.not_run)} not run, {len(self.untested) - len(self.not_run)} without an answer"
                )
                text = f"{verb} {between}. Builds between them: {counts}."
            case "range":
                text = f"Inconclusive: it lies {between}, with {len(self.untested)} untested in between."
            case "no_change":
                text = f"Inconclusive: nothing changed {between}."
            case "untestable":
                text = f"Inconclusive: {self.before} and {self.after} could not both be tested."
        if self.type in _WORK_MOVED:
            text = f"Compile work {_WORK_MOVED[self.type]}. {text}"
        if self.releases:
            text += " Among releases it lies between {} and {}.".format(*self.releases)
        return f"{text} {self.note}".strip()
