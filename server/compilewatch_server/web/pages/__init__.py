"""The HTML pages and feeds. A form carries its token itself, so no other site can post it."""
