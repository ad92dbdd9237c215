"""The operations on studies that the pages, the API, the command line and the workers share."""
