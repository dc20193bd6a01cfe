"""What the workers are doing, for the banner that pages show."""

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from compilewatch_server.store import activity, queue


class Activity(BaseModel):
    activity: str = Field(description="What the workers are doing. Empty while they are idle.")
    remaining: int = Field(description="Runs that are planned and due.")


def work(session: Session) -> Activity:
    doing = "; ".join(row.activity for row in activity.live_workers(session) if row.activity)
    return Activity(activity=doing, remaining=queue.remaining(session))
