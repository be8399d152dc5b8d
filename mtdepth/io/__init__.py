"""Files, video, the cache and the network: nothing here knows of depth."""
