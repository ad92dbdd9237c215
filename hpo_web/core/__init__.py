"""Infrastructure that every other package uses: fields, storage, middleware and error responses."""
