"""The HTML pages and feeds. A form carries its token itself, so no other site can post it."""

from compilewatch_server.dashboard import filters as filters
