"""Joining the snippet that compiles to the snippets that belong with it."""

import re
from itertools import dropwhile

from compilewatch_common.syntax import unparse
from compilewatch_server.catalog.importer.compiling import MENTION
from compilewatch_server.catalog.importer.controls import without_compiled_calls
from compilewatch_server.catalog.importer.imports import import_table
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.snippets import Snippet
from compilewatch_server.catalog.importer.wording import says_it_fails, says_it_works

# How many snippets on each side are looked at. The bound keeps the work linear in a report's size.
_REACH = 20


class Script:
    """The snippet at `place`, with what it needs before it and what carries on after it."""

    def __init__(self, snippets: list[Snippet], place: int) -> None:
        self.anchor = snippets[place]
        self._earlier = snippets[max(0, place - _REACH) : place]
        self._later = snippets[place + 1 : place + _REACH]
        self.imports = import_table([snippet.program for snippet in self._earlier + self._later])
        self.parts = [self.anchor]
        self.variant: Snippet | None = None
        self._add_definitions()
        sequels = self._add_sequels()
        self._add_set_up()
        # A definition that the report gives late still has to run first.
        order = [
            *self._earlier,
            *(item for item in self._later if item not in sequels),
            self.anchor,
            *sequels,
        ]
        self.parts.sort(key=order.index)

    def program(self) -> Program:
        """Join the parts, with the failing variant's definitions in place of the working ones."""
        program = self.anchor.program
        if len(self.parts) > 1:
            program = Program("\n\n".join(map(self._code_of, self.parts)))
        if self.variant is None:
            return program
        new = {item.name: unparse(item) for item in self.variant.program.definitions}
        lines = program.code.split("\n")
        for old in reversed(program.definitions):
            if old.name in new:
                # Old decorators stay, unless the variant brings its own.
                first = old.decorator_list[0] if old.decorator_list and new[old.name][0] == "@" else old
                lines[first.lineno - 1 : old.end_lineno] = [new[old.name]]
        return Program("\n".join(lines))

    def broken_definitions(self, names: set[str]) -> list[str]:
        """List the complaints about earlier statements that would have defined one of these."""
        complaints = (complaint for snippet in self._earlier for complaint in snippet.broken)
        return [complaint for complaint in complaints if names & set(re.findall(r"\w+", complaint))]

    def _code_of(self, part: Snippet) -> str:
        is_borrowed_control = part is not self.anchor and part.is_meant_to_fail
        return without_compiled_calls(part.program).code if is_borrowed_control else part.code

    def _add_definitions(self) -> None:
        """Add the nearest snippet that sets each lacking name, trying earlier ones first."""
        nearest = [*reversed(self._earlier), *(item for item in self._later if not MENTION.search(item.code))]
        for part in self.parts:
            for name in sorted(part.program.unbound):
                if any(name in other.program.bound for other in self.parts if other is not part):
                    continue
                donors = (item for item in nearest if name in item.program.bound and item not in self.parts)
                if name in self.imports:
                    # An import line will do, unless an earlier block is this script's own opening.
                    donors = (item for item in donors if self._is_set_up(item, set()))
                if donor := next(donors, None):
                    self.parts.append(donor)

    def _add_set_up(self) -> None:
        """Add the snippets between the parts that define nothing, but mark an input or change a setting."""
        for snippet in dropwhile(lambda item: item not in self.parts, self._earlier):
            if not snippet.program.bound and self._is_set_up(snippet, self._defined()):
                self.parts.append(snippet)

    def _add_sequels(self) -> list[Snippet]:
        """Add and return what carries on in the same post, up to the start of another script."""
        sequels = []
        on_offer = {
            name for item in self._earlier if item.post == self.anchor.post for name in item.program.bound
        }
        for snippet in self._later:
            program, defined = snippet.program, self._defined()
            if snippet.post != self.anchor.post or "torch" in program.imported:
                break
            if self.anchor.is_meant_to_fail and MENTION.search(snippet.code):
                break
            if snippet in self.parts or not self._fits(snippet, defined | on_offer):
                continue
            if program.bound & {item.name for part in self.parts for item in part.program.definitions}:
                is_the_bug = says_it_works(self.anchor.lead) and says_it_fails(snippet.lead)
                if is_the_bug and not program.live and self.variant is None:
                    self.variant = snippet
            elif program.unbound & defined:
                sequels.append(snippet)
                self.parts.append(snippet)
                self._add_definitions()
            else:
                on_offer |= program.bound
        return sequels

    def _defined(self) -> set[str]:
        return {name for part in self.parts for name in part.program.bound - part.program.imported}

    def _fits(self, snippet: Snippet, defined: set[str]) -> bool:
        is_complete = not snippet.broken and all(
            name in defined or name in self.imports for name in snippet.program.unbound
        )
        is_control = says_it_works(snippet.lead) or snippet.is_meant_to_fail
        return is_complete and snippet.post == self.anchor.post and not is_control

    def _is_set_up(self, snippet: Snippet, defined: set[str]) -> bool:
        return snippet in self._earlier and not MENTION.search(snippet.code) and self._fits(snippet, defined)
