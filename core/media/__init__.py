"""Pictures and videos: reading them, fitting them to a network, and drawing on them."""
