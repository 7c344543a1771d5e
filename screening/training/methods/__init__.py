"""What each kind of network is taught."""
