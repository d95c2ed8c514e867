"""The three batch APIs, over one kind of job."""
