"""A bug's page, with its form that requests a bisection, and the downloads of its script and files."""

import base64
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from sqlalchemy.orm import Session
from starlette.datastructures import FormData

from compilewatch_common.errors import NotFound
from compilewatch_common.similarity import Traits
from compilewatch_server.dashboard import badges
from compilewatch_server.dashboard.queries.bug_view import BugView, bug_view
from compilewatch_server.dashboard.queries.candidates import fates_of_variants
from compilewatch_server.db.models import RevisionRow
from compilewatch_server.explanations.queries import similar_bugs
from compilewatch_server.results import requested
from compilewatch_server.store.explanations import known_traits
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.store.privacy import require_readable
from compilewatch_server.store.references import get_bug
from compilewatch_server.web.archives import tar_response
from compilewatch_server.web.dependencies import Context, Name, Reader, Site, reading, site_of, validate_token
from compilewatch_server.web.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.paging import PageNumber
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)


@router.get("/bugs/{bug_id}")
def bug_page(
    request: Request, session: Reader, site: Site, bug_id: str, revision: Name = "", page: PageNumber = 1
) -> Response:
    if (named := get_bug(session, bug_id).id) != bug_id:
        return RedirectResponse(f"/bugs/{quote(named)}?{request.url.query}".rstrip("?"))
    traits = known_traits(session) if request.query_params.get("similar") else None
    return show_bug(request, session, bug_view(session, site, bug_id, revision, page), traits)


def show_bug(
    request: Request,
    session: Session,
    view: BugView,
    traits: dict[str, Traits] | None = None,
    typed: FormData | None = None,
    problem: Refusal | None = None,
) -> Response:
    """Render a bug's page. Given the catalog's `traits`, it lists the likely duplicates too."""
    similar = None
    if traits is not None and not view.bug.withheld:
        similar = similar_bugs(session, get_bug(session, view.bug.id).bug, traits)
    return render(
        request,
        "bug",
        view=view,
        badge=badges.of_bug(view.bug, known_builds(session)).text,
        fates=fates_of_variants(session, view.bug.id, view.variants) if view.variants else {},
        similar=similar,
        explains_automatically=request.app.state.context.settings.explanations.automatic,
        typed=typed or FormData(),
        problem=problem,
    )


def _refused(request: Request, typed: FormData, problem: Refusal) -> Response:
    with reading(request) as session:
        view = bug_view(session, site_of(request, request.app.state.context), request.path_params["bug_id"])
        return show_bug(request, session, view, typed=typed, problem=problem)


@router.post("/bugs/{bug_id}")
@returns_to(_refused, limits={"good": 100, "bad": 100, "channel": 100})
def bisect_from_form(
    context: Context,
    bug_id: str,
    good: FormText = "",
    bad: FormText = "",
    channel: FormText = "",
    token: FormText = "",
) -> Response:
    validate_token(context, token.strip(), "bisections")
    with context.database.write() as session:
        bisection_id = requested.request(session, get_bug(session, bug_id).id, good, bad, channel or None).id
    context.wake.set()
    return RedirectResponse(f"/bisections/{bisection_id}", 303)


@router.get("/bugs/{bug_id}/{revision}.py")
def script(session: Reader, bug_id: str, revision: str) -> Response:
    return PlainTextResponse(_revision(session, bug_id, revision).bug.text)


@router.get("/bugs/{bug_id}/{revision}.tar.gz")
def archive(session: Reader, bug_id: str, revision: str) -> Response:
    """Pack the script and the folder beside it, as they lie in a catalog."""
    row = _revision(session, bug_id, revision)
    members = {f"{bug_id}.py": row.bug.text.encode()}
    members |= {f"{bug_id}/{name}": base64.b64decode(content) for name, content in row.files.items()}
    return tar_response(members, row.created_at)


def _revision(session: Session, bug_id: str, revision: str) -> RevisionRow:
    require_readable(session, bug_id)
    row = session.get(RevisionRow, (bug_id, revision))
    if row is None:
        raise NotFound(f"there is no revision {revision} of a bug {bug_id}")
    return row
