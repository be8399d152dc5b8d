"""`mtdepth export`: a model as a file to deploy or to share."""
