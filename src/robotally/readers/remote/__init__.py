"""Remote inputs: mirror a URL into a local cache, which the readers open as usual."""
