"""The sorts of task that a worker can be given, and the result that answers each.

A task that cannot be carried out is answered by an `Outcome` of `infra` or `skip`, which says why.
"""

import uuid
from datetime import UTC, datetime
from typing import Annotated, Literal, TypeGuard

from pydantic import AwareDatetime, Field

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.explanations import METHOD, Evidence, Explanation, Line
from compilewatch_common.messages import Id, Message, shortened, storable
from compilewatch_common.outcomes import Outcome
from compilewatch_common.signatures import Failure
from compilewatch_common.variants import VariantReport
from compilewatch_common.vocabulary import HARNESS_VERSION, MOST_VARIANTS

MOST_TESTS = 5000
MAX_CHARACTERS = {"log": 200_000, "reason": 10_000, "signature": 10_000}
"""Of the texts in an outcome that a server takes."""


class BaseTask(Message):
    id: Id = Field(default_factory=lambda: uuid.uuid4().hex)
    """A server stores one result for each id that it has given out, and no other."""
    needs_sandbox: bool = False
    """It is a stranger's code. Only a worker with `sandbox = "optional"` runs it in less than a whole one."""
    model_commits: dict[str, str] = {}
    """The commit to load for each model, where the server has kept one."""


class Judge(BaseTask):
    """Make one attempt at a script. The result is an `Outcome`."""

    type: Literal["judge"] = "judge"
    bug: Bug
    fresh: bool = False
    """Compile in a new interpreter, not in a fork of the warm one."""
    timed: bool = False
    """Also count the compile work, and time the last call against eager's."""
    finds_layer: bool = False
    """Also find the layer in which it fails, unless the failure is among `known_failures`."""
    known_failures: list[Failure] = []
    reuses_kernels: bool = False
    """Take a C++ kernel that this revision has compiled before, if nothing that went into it has changed."""

    @staticmethod
    def read(result: "Result") -> Outcome:
        assert isinstance(result, Outcome)
        return result


class Explain(BaseTask):
    """Reduce a failing script and find its culprit."""

    type: Literal["explain"] = "explain"
    bug: Bug
    seconds: float = Field(gt=0)
    """About how long to spend once the script has failed."""
    reduces: bool = True

    @staticmethod
    def read(result: "Result") -> Explanation:
        """Take the explanation from a result. For a script that could not be run, it only says why."""
        if isinstance(result, Explained):
            return result.explanation.model_copy(update={"method": METHOD})
        return Explanation(**Judge.read(result).model_dump(include={"verdict", "reason"}), method=METHOD)


class Explained(Message):
    type: Literal["explained"] = "explained"
    explanation: Explanation

    @property
    def brief(self) -> str:
        return f"explained: {self.explanation.culprit}"


class Vary(BaseTask):
    """Derive variants from a script, and judge them."""

    type: Literal["vary"] = "vary"
    bug: Bug
    count: int = Field(ge=1, le=MOST_VARIANTS)
    seconds: float = Field(gt=0)
    seed: int = 0

    @staticmethod
    def read(result: "Result") -> VariantReport:
        """Take the report from a result. For a script that could not be run, it only says why."""
        if isinstance(result, Varied):
            return result.report
        return VariantReport(**Judge.read(result).model_dump(include={"verdict", "reason"}))


class Varied(Message):
    type: Literal["varied"] = "varied"
    report: VariantReport

    @property
    def brief(self) -> str:
        return f"varied: {self.report.sentence}"


class ListTests(BaseTask):
    """Have pytest list the tests in some files and folders of a project."""

    type: Literal["list_tests"] = "list_tests"
    project: str
    meta: Metadata
    """What the tests need: packages, variables and models."""
    paths: list[str]
    ignored: list[str] = []
    """Files in those folders that are listed by another task."""
    keywords: str = ""
    markers: str = ""
    """These two pick tests, as pytest's `-k` and `-m` do."""

    @property
    def arguments(self) -> list[str]:
        """What pytest is given."""
        options = ["-k", self.keywords, "-m", self.markers, *(f"--ignore={path}" for path in self.ignored)]
        return [*options, *(f"./{path}" for path in self.paths)]

    @property
    def bug(self) -> Bug:
        """An empty script with those needs, so that a worker prepares for pytest as for any run."""
        return Bug(id=self.project, script="", meta=self.meta)


class Listing(Message):
    type: Literal["listing"] = "listing"
    tests: list[Line] = Field(default=[], max_length=MOST_TESTS)
    errors: dict[Line, Line] = Field(default={}, max_length=MOST_TESTS)
    """By file, why pytest could not collect it."""
    skipped: dict[Line, Line] = Field(default={}, max_length=MOST_TESTS)
    """By file, why its author has skipped all of it."""
    left_out: int = 0
    """How many further tests were found and not picked."""
    pins: list[Line] = Field(default=[], max_length=1000)
    """The packages that were installed for the project, each as `name==version`."""
    log: Evidence = ""

    @property
    def brief(self) -> str:
        return f"{len(self.tests)} tests listed"


Task = Annotated[Judge | Explain | Vary | ListTests, Field(discriminator="type")]
Result = Annotated[Outcome | Explained | Varied | Listing, Field(discriminator="type")]


class Reply(Message):
    """A task's result on its way to the server."""

    id: Id
    """That of the task."""
    result: Result
    harness_version: int = HARNESS_VERSION
    finished_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def to(cls, task: Task, result: Result) -> "Reply":
        """Make the reply to a task, cutting its result down to what a server takes."""
        if isinstance(result, Outcome):
            texts = ((name, getattr(result, name), most) for name, most in MAX_CHARACTERS.items())
            result = result.model_copy(update={n: t and storable(shortened(t, most)) for n, t, most in texts})
        elif isinstance(result, Explained):
            result = Explained(explanation=result.explanation.bounded())
        return cls(id=task.id, result=result)


def is_mishap(result: Result) -> TypeGuard[Outcome]:
    """Say whether a result only says that our side failed."""
    return isinstance(result, Outcome) and result.verdict == "infra"
