"""The views of bugs, builds and changes, which gather what several features know."""
