"""One comment on an upstream issue, edited in place."""

import time

from compilewatch_server.alerts import comments
from compilewatch_server.alerts.guard import Guard
from compilewatch_server.alerts.transports.base import (
    DeliveryError,
    OutgoingMessage,
    PermanentDeliveryError,
    Transport,
    with_public_links,
)
from compilewatch_server.db.models.alerts import CommentRow
from compilewatch_server.github.client import GitHub
from compilewatch_server.github.errors import GitHubError, IssueUnavailable, RateLimited

PAUSE_SECONDS = 1.0
"""What GitHub asks for between writes."""


class CommentTransport(Transport):
    at_once = 1
    is_operators_choice = True

    @property
    def is_configured(self) -> bool:
        return bool(self._settings.github_comments)

    def _send(self, message: OutgoingMessage, guard: Guard) -> None:
        message = message._replace(body=with_public_links(message.body, self._all_settings.site))
        try:
            with GitHub.configured(self._all_settings.github) as github:
                comment_id = self._publish(github, message)
        except RateLimited as error:
            raise DeliveryError(str(error), error.until) from error
        except IssueUnavailable as error:
            raise PermanentDeliveryError(str(error)) from error
        except GitHubError as error:
            raise DeliveryError(str(error)) from error
        with self._database.write() as session:
            session.get_one(CommentRow, message.subject).comment_id = comment_id
        time.sleep(PAUSE_SECONDS)

    def _publish(self, github: GitHub, message: OutgoingMessage) -> str:
        with self._database.read() as session:
            ours = session.get_one(CommentRow, message.subject)
        state = github.issue_state(ours.issue)
        assert state
        issue = state.ref
        if not comments.is_allowed(self._all_settings, str(issue)):
            raise PermanentDeliveryError(f"{issue.repository} is not in alerts.github_comments")
        # A transfer gives every comment a new id.
        known = ours.comment_id if str(issue).lower() == ours.issue else None
        if comment_id := known or github.find_comment(issue, ours.marker) or ours.comment_id:
            # If a maintainer has deleted it, this fails, and we do not post another.
            return github.edit_comment(issue, comment_id, message.body)
        return github.post_comment(issue, message.body)
