"""A file per wire protocol: read a request, word a reply or an error."""
