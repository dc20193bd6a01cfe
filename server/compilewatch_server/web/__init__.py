"""The shell that all routes share: middleware, dependencies, forms, paging and rendering."""
