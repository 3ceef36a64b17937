"""A store that is reached over HTTP, and the Arrow bodies that it exchanges with the service."""
